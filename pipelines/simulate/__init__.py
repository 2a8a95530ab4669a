"""A simulated hospital network: a hidden illness course per admission, seen through each hospital's raw log."""
