"""Small decisions that the scheduler delegates."""
