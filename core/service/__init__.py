"""Schedules runs, supervises them and executes them."""
