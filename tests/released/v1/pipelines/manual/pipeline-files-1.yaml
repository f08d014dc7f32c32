name: north-dam
every: 15m
nightly_resync: true
health: {errored_after: 3, stale_after: 6h, pause_on_weekends: true}
notify:
  email: {to: [ops@example.org], when: never}
steps:
  - use: read_http
    url: https://loggers.example.org/readings
    params: {from: "{{ since }}", to: "{{ until }}"}
    auth: {bearer: "{{ secret.vendor }}"}
    records: data
    time: at
    series: sensor
  - use: check
    rules: {plausible: temp_c between -40 and 60}
  - use: write_sql
    url: sqlite:///readings.db
    table: readings
