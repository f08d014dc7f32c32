"""Turns bytes into tables."""
