"""Running the change control plan at each site."""
