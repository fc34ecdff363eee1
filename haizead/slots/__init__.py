"""Who holds what, and when."""
