"""Users, their tokens and keys, and who may call how often."""
