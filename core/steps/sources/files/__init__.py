"""How `read_files` finds files, wherever they are, and keeps track of what it has read."""
