"""Admission, the queue, and carrying the plan out."""
