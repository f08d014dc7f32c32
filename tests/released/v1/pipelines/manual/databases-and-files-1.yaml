name: databases-and-files-1
steps:
  - use: read_files
    path: loggers/*.dat
    time: TIMESTAMP
  - use: write_sql
    url: "postgresql://loader:{{ secret.warehouse }}@db.example.org/field"
    table: readings
  - use: write_files
    path: archive/
    format: parquet
