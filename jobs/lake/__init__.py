"""The lake: Delta tables that are read as one consistent set and changed all at once or not at all."""
