"""Keeps secrets encrypted, and out of all that is shown."""
