"""What the site has room for, and its figures."""
