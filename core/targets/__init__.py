"""What the target steps share: modes, keys and writing to a database."""
