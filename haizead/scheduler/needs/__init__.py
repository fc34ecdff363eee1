"""What a lease may need beside room on hosts. The questions are in `state/needs.py`, and disks have a folder."""
