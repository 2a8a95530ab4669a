"""The lungcast command."""
