name: boreholes
description: Vibrating-wire piezometers and a barometer, on Campbell loggers whose files land in a folder
every: 15m
nightly_resync: 7d
health:
  silent_after: 6h
  silence_limits: {BH03: 7d}   # it uploads days late
steps:
  - use: read_files
    path: incoming/{logger}_Hourly.dat*
    timezone: Europe/Berlin   # these loggers follow summer time
    missing: -7999
  - use: sensors
    register: sensors.csv
    inputs: {temp: 0s, baro: 30m}
    formulas: {piezo: "G * (raw - R0) + K * (temp - T0) - (baro - B0)"}
    tests:
      - {sensors: "PZ-*", range: [0, 700], spike: 20, flat_for: 12h}
  - use: write_sql
    url: sqlite:///site.db
    table: readings
  - use: write_http   # a second target: the client's platform
    destination:
      create: {url: "http://127.0.0.1:8746/platform/sensors", json: {name: "{{ series }}"}}
      id: id
    url: "http://127.0.0.1:8746/platform/sensors/{{ destination }}"
    json: {time: "{{ time }}", value: "{{ value }}"}
    batch: 500
    idempotent: true  # This platform honours Idempotency-Key.
alarms:
  - {sensors: "PZ-*", above: {warning: 400, critical: red}, for: 2, deadband: 5}
---
name: quarry
description: Loggers behind a vendor's API, powered down at weekends
every: 15m
nightly_resync: true
health:
  silent_after: 12h
  closed: {weekends: true, holidays: DE-BY}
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
