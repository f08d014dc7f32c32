name: logger-files
description: The files that loggers leave in a folder, into a database.
every: 15m
steps:
  - use: read_files
    path: incoming/*.dat*
  - use: write_sql
    url: sqlite:///readings.db
    table: readings
