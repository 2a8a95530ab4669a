"""What is computed, as pure functions of frames, arrays and settings."""
