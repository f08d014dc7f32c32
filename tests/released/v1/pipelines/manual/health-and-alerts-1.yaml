name: health-and-alerts-1
health:
  errored_after: 3
  stale_after: 6h
  silent_after: 6h
  pause_on_weekends: true
steps:
  - {use: read_files, path: "incoming/*_Hourly.dat"}
  - {use: write_sql, url: "sqlite:///some.db", table: some}
