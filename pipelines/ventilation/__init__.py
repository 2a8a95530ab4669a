"""What is particular to predicting invasive ventilation, after Lam et al., 2024."""
