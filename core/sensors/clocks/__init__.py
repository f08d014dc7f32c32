"""Readings that are dated ahead count by when they arrived."""
