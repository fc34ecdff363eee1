"""Runs the manager on the real clock: turns, commits, actions, and the dispatch of calls. It knows no feature."""
