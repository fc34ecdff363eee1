"""The `haizead` command."""
