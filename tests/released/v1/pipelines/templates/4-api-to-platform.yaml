name: api-to-platform
description: Creates each sensor once on a monitoring platform, and then feeds it.
every: 15m
steps:
  - use: read_http
    url: https://loggers.example.org/readings
    params: {from: "{{ since }}", to: "{{ until }}"}
    auth: {bearer: "{{ secret.vendor }}"}
    records: data
    time: at
    series: sensor
  - use: write_http
    destination:
      create: {url: "https://platform.example.org/sensors", json: {name: "{{ series }}"}}
      id: id
    url: "https://platform.example.org/sensors/{{ destination }}/readings"
    json: {time: "{{ at }}", value: "{{ value }}"}
    auth: {bearer: "{{ secret.platform }}"}
