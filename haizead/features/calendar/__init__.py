"""What is on which hosts when, and each user's feed."""
