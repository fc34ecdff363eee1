"""What projects have used and spent."""
