"""Serves the portal's page and files."""
