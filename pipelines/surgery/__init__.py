"""ARDS after cardiac surgery (Zhang et al., 2024): the cohort, inputs and labels that the lake gives."""
