preset: hydroserver
use: write_http
description: HydroServer, through its own API. Its datastreams must exist
tried_with: a stand-in
login:
  headers.X-Api-Key: A key of the workspace that may load data.
asks:
  with.datastream: The datastream's id. Leave it out if the rows have it as a column.
  with.value: The column to send, as in {{ temp_c }}. By default the column value.
settings:
  url: "api/data/datastreams/{{ datastream }}/observations/bulk-create"
  # The mode replace would delete all else between a batch's first and last time.
  params: {mode: insert}
  json: ["{{ time }}", "{{ value }}"]
  envelope: {fields: [phenomenonTime, result], data: "{{ batch }}"}
  batch: 5000
  by_series: true
  # The server refuses a second value for a time.
  mode: append
  stored:
    url: "api/data/datastreams/{{ datastream }}/observations"
    params:
      format: row
      phenomenon_time_min: "{{ first }}"
      phenomenon_time_max: "{{ last }}"
      order_by: phenomenonTime
      page_size: 1000
    paging: {page: page, first_page: 1, more: "length(data) >= `1000`"}
    times: "data[*][0]"
