name: first-steps
description: A few rows, checked and loaded into SQLite. It runs as it is.
every: never
steps:
  - use: rows
    rows:
      - {sensor: north, at: "2026-03-01T10:00:00Z", temp_c: 4.5}
      - {sensor: south, at: "2026-03-01T10:00:00Z", temp_c: 6.1}
      - {sensor: south, at: "2026-03-01T11:00:00Z", temp_c: 850.0}
    time: at
    series: sensor
  - use: check
    rules: {plausible: temp_c BETWEEN -50 AND 60}
  - use: compute
    columns: {temp_f: temp_c * 1.8 + 32}
  - use: write_sql
    url: sqlite:///first-steps.db
    table: readings
