name: steps-2
steps:
  - use: read_http
    url: https://loggers.example.org/readings?from={{ since }}
    time: at
    series: sensor
  - {use: write_sql, url: "sqlite:///readings.db", table: readings}
  - {use: read_sql, url: "sqlite:///readings.db", table: readings}
  - {use: aggregate, by: sensor, columns: {highest: max(value)}}
  - {use: write_files, path: highest.csv, mode: replace}
