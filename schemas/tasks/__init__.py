"""The built-in task files, and the inputs that a task file can name."""
