"""Keeps a result that has collapsed, to few rows or an empty column, from taking the place of a full one."""
