preset: zentra_v4
use: read_http
description: METER ZENTRA Cloud, version 4
tried_with: recorded answers
server: https://zentracloud.com
login:
  headers.Authorization: The word Token, a space, and the account's token.
asks:
  timezone: The station's zone, such as America/Detroit. Otherwise its readings may come some hours late.
devices:
  name: device
  description: A logger's serial number, such as z6-00123.
settings:
  url: api/v4/get_readings/
  params: {device_sn: "{{ device }}", start_date: "{{ since }}", end_date: "{{ until }}", per_page: 2000}
  window_format: "%Y-%m-%d %H:%M:%S"
  # The window is in the station's local time. With this much overlap, a wrong zone loses no reading.
  overlap: 1d
  paging: {page: page_num, first_page: 1, more: pagination.page_num_readings >= pagination.per_page}
  # A device may be asked only once a minute, so no request is spent on checking an answer's ends.
  truncated: false
  records: data.*.readings
  carry: [port_number, sensor_name, units]
  time: timestamp_utc
  time_format: unix
  series: [port_number, key]
  types: {value: number}
