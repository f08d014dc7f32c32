"""Reads and writes users' SQL databases."""
