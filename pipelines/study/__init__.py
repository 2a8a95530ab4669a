"""The study of Zhang et al. (2024) on any table with a row for each case."""
