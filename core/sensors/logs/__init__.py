"""Reads sensors back from the history: a source's channels, and what a `sensors` step has given."""
