"""Training and scoring the surgery task."""
