"""Limits on readings, and the stretches of time in which they were crossed."""
