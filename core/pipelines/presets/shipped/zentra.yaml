preset: zentra
use: read_http
description: METER ZENTRA Cloud, version 5
tried_with: a stand-in
server: https://api.zentracloud.io
login:
  headers.X-API-Key: The account's API key.
devices:
  name: device_id
  description: A logger's id, such as z6-00123.
  listing:
    url: v5/devices
    records: "devices[].{device_id: device_id, name: name}"
    params: {limit: 1000}
    paging: {page: page_num, first_page: 1, more: "length(devices) >= `1000`"}
settings:
  url: "v5/devices/{{ device_id }}/data"
  params: {start_timestamp: "{{ since }}", end_timestamp: "{{ until }}", direction: ascending, units: metric}
  window_format: unix
  paging: {token: pagination.next_token, param: next_token, without: [start_timestamp, end_timestamp]}
  # A device may be asked only once a minute, so no request is spent on checking an answer's ends.
  truncated: false
  # The logger's own sensors may have no port.
  records: "values[].merge(@, {port_num: port_num || `0`})"
  time: timestamp
  time_format: unix
  series: [port_num, sensor_name, measurement]
  types: {value: number}
