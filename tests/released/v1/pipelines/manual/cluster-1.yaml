name: cluster-1
queue: north-dam
steps:
  - {use: read_files, path: "incoming/*_Hourly.dat"}
  - {use: write_sql, url: "sqlite:///some.db", table: some}
