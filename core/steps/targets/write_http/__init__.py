"""Sends rows to a web API, each of them once."""
