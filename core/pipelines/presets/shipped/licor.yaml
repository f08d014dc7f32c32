preset: licor
use: read_http
description: LI-COR Cloud, formerly HOBOlink
tried_with: recorded answers
server: https://api.licor.cloud
login:
  auth.bearer: An API token of the account.
devices:
  name: logger_sn
  description: A logger's serial number, such as 21079936.
  listing:
    url: v2/devices
    records: "devices[].{logger_sn: deviceSerialNumber, name: deviceName}"
settings:
  url: v1/data
  params: {loggers: "{{ logger_sn }}", start_date_time: "{{ since }}", end_date_time: "{{ until }}"}
  window_format: "%Y-%m-%d %H:%M:%S"
  timezone: UTC
  rate: 60/m
  truncated: max_results
  records: data
  time: timestamp
  series: [logger_sn, sensor_sn, sensor_measurement_type, data_type]
  types: {value: number}
