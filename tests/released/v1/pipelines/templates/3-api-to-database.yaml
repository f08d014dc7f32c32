name: api-to-database
description: Polls a JSON API for new readings, into a database.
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
  - use: write_sql
    url: sqlite:///readings.db
    table: readings
