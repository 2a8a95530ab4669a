"""Fitting networks and boosted trees, for any task."""
