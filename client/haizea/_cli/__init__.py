"""The `haizea` command. `arguments` has every flag, and the other modules call the `Client` and print its answers."""
