"""Datasets, projects and blocks."""
