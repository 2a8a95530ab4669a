"""The ARDS task: training, scoring, and the study's tables."""
