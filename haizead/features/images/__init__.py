"""The catalogue, and the projects' own images."""
