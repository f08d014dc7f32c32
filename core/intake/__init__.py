"""Turns a source's raw rows into typed tables, with their time, series and rejects."""
