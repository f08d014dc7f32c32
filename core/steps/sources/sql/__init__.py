"""How `read_sql` asks a database for only the rows that it needs."""
