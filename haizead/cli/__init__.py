"""The `haizead` command: a module for each subcommand, loaded only when it is named.

It owns the flags, what is printed and the exit statuses, and may use any other package.
"""
