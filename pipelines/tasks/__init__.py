"""Tasks that a file defines: their times, labels, cohort, inputs, models and alarms."""
