preset: weatherlink
use: read_http
description: Davis WeatherLink, version 2. Values are in °F, inches and mph
tried_with: recorded answers
server: https://api.weatherlink.com
login:
  params.api-key: The API key.
  headers.X-Api-Secret: The API secret.
devices:
  name: station
  description: A station's id, such as 117005.
  listing:
    url: v2/stations
    records: "stations[].{station: station_id, name: station_name}"
settings:
  url: "v2/historic/{{ station }}"
  params: {start-timestamp: "{{ since }}", end-timestamp: "{{ until }}"}
  window_format: unix
  slice: 24h
  rate: 1000/h
  # Requests are scarce, so none is spent on checking an answer's ends.
  truncated: false
  records: sensors[].data[]
  carry: [lsid, sensor_type, data_structure_type]
  time: ts
  time_format: unix
  series: [lsid]
  types: {sensor_type: text, data_structure_type: text}
