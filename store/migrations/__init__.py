"""Alembic migrations. A version file is named after its revision: `0001_first_tables.py`."""
