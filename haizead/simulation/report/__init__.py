"""Compares runs: in a table, in figures for Plotly, and in a page that has both."""
