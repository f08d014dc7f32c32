preset: sensorthings
use: write_http
description: An OGC SensorThings 1.1 server, such as FROST. Its datastreams must exist
tried_with: a stand-in
login:
  auth.basic.user: An account that may create observations.
  auth.basic.password: Its password.
asks:
  with.datastream: The datastream's number. Leave it out if the rows have it as a column.
  with.value: The column to send, as in {{ temp_c }}. By default the column value.
settings:
  url: v1.1/CreateObservations
  json: ["{{ time }}", "{{ value }}"]
  envelope:
    - Datastream: {"@iot.id": "{{ datastream }}"}
      components: [phenomenonTime, result]
      dataArray: "{{ batch }}"
  batch: 1000
  by_series: true
  # The server would keep a correction beside the old value.
  mode: append
  stored:
    url: "v1.1/Datastreams({{ datastream }})/Observations"
    params:
      $filter: "phenomenonTime ge {{ first }} and phenomenonTime le {{ last }}"
      $select: phenomenonTime
      $orderby: phenomenonTime asc
      $top: 1000
    paging: {next_url: '"@iot.nextLink"'}
    times: value[].phenomenonTime
