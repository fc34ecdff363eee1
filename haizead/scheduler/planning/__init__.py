"""Books runs, and changes them: hosts, overheads, images and victims."""
