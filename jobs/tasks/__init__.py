"""Training and scoring the tasks that files define."""
