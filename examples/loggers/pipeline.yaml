name: boreholes
description: Campbell loggers whose files land in a folder
every: 15m
nightly_resync: 7d
health: {silent_after: 7d}   # BH03 uploads days late
steps:
  - use: read_files
    path: incoming/{borehole}_Hourly.dat*
    timezone: Europe/Berlin   # these loggers follow summer time
    missing: -7999
  - use: write_sql
    url: sqlite:///site.db
    table: boreholes
  - use: write_http
    destination:
      create: {url: "http://127.0.0.1:8746/platform/sensors", json: {name: "{{ series }}"}}
      id: id
    url: "http://127.0.0.1:8746/platform/sensors/{{ destination }}"
    json: {time: "{{ TIMESTAMP }}", value: "{{ Level }}"}
    batch: 500
    idempotent: true  # This platform honours Idempotency-Key.
---
name: quarry
description: Loggers behind a vendor's API, powered down at weekends
every: 15m
nightly_resync: true
health: {silent_after: 12h, pause_on_weekends: true}
steps:
  - use: read_http
    url: http://127.0.0.1:8746/vendor/readings
    params: {from: "{{ since }}", to: "{{ until }}"}
    paging: {offset: skip}
    start: 31d
    time: at
    series: logger
  - use: write_sql
    url: sqlite:///site.db
    table: quarry
