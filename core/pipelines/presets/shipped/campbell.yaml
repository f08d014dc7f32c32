preset: campbell
use: read_http
description: Campbell Scientific loggers, through DataQuery
tried_with: a stand-in
login:
  auth.basic.user: An account on the logger. Leave it out if anyone may read.
  auth.basic.password: Its password.
asks:
  timezone: The zone or offset of the logger's clock, such as -07:00. Most loggers keep no summer time.
devices:
  name: table
  description: A table of the logger, such as Hourly.
  listing:
    url: /
    params: {command: BrowseSymbols, uri: "dl:", format: json}
    records: "symbols[?type == `6` && !contains(['Status', 'Public', 'DataTableInfo', 'Settings', 'ConstTable'], name)].{table: name}"
settings:
  url: /
  params:
    command: DataQuery
    uri: "dl:{{ table }}"
    format: json
    # By time, as record numbers start again when a table is reset.
    mode: date-range
    p1: "{{ since }}"
    p2: "{{ until }}"
  window_format: "%Y-%m-%dT%H:%M:%S"
  slice: 7d
  paging: {token: "data[-1].time", param: p1, more: more}
  format: json
  records: data
  headings: head.fields
  missing: [NAN, INF, -INF]
  time: time
