"""HTTP: the listeners, and what is served on them."""
