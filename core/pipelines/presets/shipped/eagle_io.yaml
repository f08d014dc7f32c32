preset: eagle_io
use: write_http
description: Eagle.io. Each series becomes a parameter of a data source
tried_with: a stand-in
server: https://api.eagle.io
login:
  headers.X-Api-Key: An API key that may modify.
asks:
  with.node: The data source's id, or @ and its custom id. Leave it out if the rows have it as a column.
  with.value: The column to send, as in {{ temp_c }}. By default the column value.
  with.series: The parameter's name. By default that of the series.
settings:
  url: "api/v1/nodes/{{ node }}/historic"
  method: PUT
  params: {writeMode: MERGE_OVERWRITE_EXISTING}
  json: {ts: "{{ time }}", f: {"0": {v: "{{ value }}"}}}
  envelope:
    docType: jts
    version: "1.0"
    header: {columns: {"0": {series: "{{ series }}", name: "{{ series }}", dataType: NUMBER}}}
    data: "{{ batch }}"
  # Eagle.io advises no more, and answers 413 to a request that takes too long.
  batch: 1000
  by_series: true
  rate: 345/5m
  daily_limit: 20000
