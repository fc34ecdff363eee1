"""What the daemon offers, one folder for each feature."""
