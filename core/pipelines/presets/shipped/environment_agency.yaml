# Publish its data with: "This uses Environment Agency flood and river level data from the real-time data API (Beta)".
preset: environment_agency
use: read_http
description: The Environment Agency's river levels, flows and rainfall in England
tried_with: recorded answers
server: https://environment.data.gov.uk
devices:
  name: measure
  description: A measure's id, such as 1491TH-level-stage-i-15_min-mASD.
  listing:
    url: flood-monitoring/id/measures
    params: {_limit: 10000}
    paging: {offset: _offset, more: "length(items) >= (meta.limit || `10000`)"}
    records: "items[].{measure: notation, name: label}"
  all_by_default: false
settings:
  url: "flood-monitoring/id/measures/{{ measure }}/readings?_sorted"
  params: {since: "{{ since }}", _limit: 10000}
  paging: {offset: _offset, more: "length(items) >= (meta.limit || `10000`)"}
  truncated: false
  records: "items[].{dateTime: dateTime, value: value}"
  time: dateTime
  types: {value: number}
