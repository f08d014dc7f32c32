name: levels
every: 15m
steps:
  - use: read_files
    path: incoming/{borehole}_levels.csv
    time: Time
    missing: -999
  - use: check
    rules: {plausible: Level is null or Level between 0 and 30}
  - use: write_sql
    url: sqlite:///site.db
    table: levels
