"""What can be said about the benefit of diagnosing ARDS early."""
