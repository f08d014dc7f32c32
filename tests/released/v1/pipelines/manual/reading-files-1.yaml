name: reading-files-1
steps:
  - use: read_files
    path: incoming/{station}_Hourly.dat*
    time: TIMESTAMP
