"""Checks on what a site sends, beyond what single rows can show."""
