name: north-dam
every: 15m
nightly_resync: true
steps:
  - use: read_http
    url: https://loggers.example.org/readings
    params: {from: "{{ since }}", to: "{{ until }}"}
    auth: {bearer: "{{ secret.vendor }}"}
    records: data
    paging: {next_url: next}
    time: at
    series: sensor
  - use: write_http
    destination:
      create: {url: "https://platform.example.org/sensors", json: {name: "{{ series }}"}}
      id: id
    url: "https://platform.example.org/sensors/{{ destination }}/readings"
    json: {time: "{{ at }}", value: "{{ temp_c }}"}
    batch: 500
