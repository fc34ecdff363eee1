"""Users, their tokens and keys, signing in, and what becomes of the things of those who leave."""
