"""Listing and adding presets, and starting a pipeline from one."""
