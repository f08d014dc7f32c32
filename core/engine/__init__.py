"""Runs one graph of steps."""
