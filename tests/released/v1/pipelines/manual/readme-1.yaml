name: north-dam
every: 15m
health: {errored_after: 3, stale_after: 6h}
steps:
  - use: read_files
    path: incoming/*_Hourly.dat*
  - use: check
    rules: {plausible: Level between 0 and 30}
  - use: write_sql
    url: sqlite:///readings.db
    table: readings
