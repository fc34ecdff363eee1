"""Plans runs: their boots, suspends, images, migrations and victims. It owns the image transfers.

It changes what is planned for a lease, and never its state. Nothing here asks a host to do anything.
"""
