"""The `haizea` command."""
