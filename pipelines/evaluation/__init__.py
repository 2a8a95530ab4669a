"""Splitting, calibration, metrics and cohort tables: the evaluation that all tasks share."""
