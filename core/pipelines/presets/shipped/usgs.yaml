preset: usgs
use: read_http
description: USGS Water Data, continuous values
tried_with: recorded answers
server: https://api.waterdata.usgs.gov
login:
  headers.X-Api-Key: A key, for a higher hourly quota. It may be left out.
devices:
  name: monitoring_location_id
  description: A site with its agency, such as USGS-06904500.
settings:
  url: ogcapi/v1/collections/continuous/items
  params:
    f: json
    monitoring_location_id: "{{ monitoring_location_id }}"
    time: "{{ since }}/{{ until }}"
    limit: 10000
  paging: {next_url: "links[?rel == 'next'].href | [0]"}
  truncated: false
  records: features[].properties
  time: time
  # A site may measure one parameter in several places.
  series: [monitoring_location_id, parameter_code, time_series_id]
  types: {value: number}
