preset: noaa_coops
use: read_http
description: NOAA CO-OPS water levels, in metres above MLLW
tried_with: recorded answers
server: https://api.tidesandcurrents.noaa.gov
devices:
  name: station
  description: A station's id, such as 9447130.
  listing:
    url: mdapi/prod/webapi/stations.json
    params: {type: waterlevels}
    records: "stations[].{station: id, name: name}"
  all_by_default: false
settings:
  url: api/prod/datagetter
  params:
    station: "{{ station }}"
    product: water_level
    datum: MLLW
    begin_date: "{{ since }}"
    end_date: "{{ until }}"
    units: metric
    time_zone: gmt
    format: json
    application: pipedeck
  window_format: "%Y%m%d %H:%M"
  timezone: UTC
  slice: 30d
  truncated: false
  empty_if: "contains(error.message, 'No data was found')"
  records: data
  time: t
  # Flags such as 0,0 are no numbers.
  decimal: "."
  types: {v: number}
