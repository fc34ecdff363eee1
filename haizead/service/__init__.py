"""The Twisted shell around the manager."""
