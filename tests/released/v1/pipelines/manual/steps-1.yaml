name: calibrated
steps:
  - {use: read_files, id: mapping, path: sensors.csv}
  - {use: read_files, path: "incoming/*_Hourly.dat*"}
  - {use: unpivot, columns: [Level, Temp], names: channel}
  - {use: join, right: mapping, key: [station, channel]}
  - use: check
    rules: {mapped: sensor is not null}
  - use: filter
    where: TIMESTAMP >= valid_from and (valid_to is null or TIMESTAMP < valid_to)
  - {use: compute, columns: {value: value * gain + zero}}
  - {use: select, keep: [sensor, TIMESTAMP, value]}
  - {use: write_sql, url: "sqlite:///readings.db", table: calibrated, key: [sensor, TIMESTAMP]}
