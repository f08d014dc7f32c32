# The pipelines in workspace.tar.gz and backup.tar.gz. make_v1.py adds vendor-daily, a duplicate of vendor.
name: weir
every: 15m
tags: [dam]
steps:
  - {use: read_files, path: incoming/weir.csv, time: at, series: sensor}
  - {use: check, rules: {plausible: value < 900}}
  - {use: write_sql, url: "sqlite:///out/site.db", table: weir}
  - {use: write_files, path: out/weir.csv, mode: append}
---
name: boreholes
cron: "0 6 * * *"
steps:
  - {use: read_files, path: "incoming/*_Hourly.dat*", timezone: UTC}
  - {use: select, keep: [station, table_name, TIMESTAMP, Level]}
  - {use: write_files, path: out/boreholes/, format: parquet}
  - use: write_http
    destination:
      create: {url: "http://platform.test/boreholes", json: {name: "{{ station }}"}}
      id: id
    url: "http://platform.test/boreholes/{{ destination }}"
    json: {at: "{{ TIMESTAMP }}", value: "{{ Level }}"}
    batch: 100
---
name: calibrated
steps:
  - {use: read_files, id: mapping, path: sensors.csv}
  - {use: read_files, path: "incoming/*_Hourly.dat*", timezone: UTC}
  - {use: join, right: mapping, key: station}
  - {use: compute, columns: {value: Level * gain}}
  - {use: write_sql, url: "sqlite:///out/site.db", table: calibrated, key: [sensor, TIMESTAMP]}
---
name: totals
steps:
  - {use: read_files, path: "incoming/*_Hourly.dat*", timezone: UTC}
  - {use: aggregate, by: station, columns: {readings: count(*)}}
  - {use: write_sql, url: "sqlite:///out/site.db", table: totals}
---
name: gate
description: No key and no time, so any row that is read again is doubled.
steps:
  - {use: read_files, path: incoming/gate.csv}
  - {use: write_sql, url: "sqlite:///out/site.db", table: gate, mode: append}
  - {use: write_files, path: out/gate.csv, mode: append}
  - {use: write_http, url: "http://platform.test/gate", mode: append, batch: 100}
---
name: vendor
every: 15m
nightly_resync: true
steps:
  - use: read_http
    url: http://vendor.test/readings
    params: {from: "{{ since }}", to: "{{ until }}"}
    auth: {bearer: "{{ secret.vendor }}"}
    records: data
    start: "2026-05-01T00:00:00Z"
    time: at
    series: sensor
  - {use: write_sql, url: "sqlite:///out/site.db", table: vendor}
  - use: write_http
    destination:
      create: {url: "http://platform.test/vendor", json: {name: "{{ series }}"}}
      id: id
    url: "http://platform.test/vendor/{{ destination }}"
    json: {at: "{{ at }}", value: "{{ value }}"}
    batch: 100
---
name: rewound
description: Was rewound past what its ledger remembers, and has not run since.
steps:
  - use: read_http
    url: http://vendor.test/readings
    params: {from: "{{ since }}", to: "{{ until }}"}
    auth: {bearer: "{{ secret.vendor }}"}
    records: data
    start: "2026-05-01T00:00:00Z"
    time: at
    series: sensor
  - {use: write_dataset, dataset: readings}
  - {use: write_http, url: "http://platform.test/rewound", mode: append, batch: 100}
---
name: in-flight
description: The platform took its last request, but the answer was lost.
steps:
  - {use: read_files, path: "incoming/*_Hourly.dat*", timezone: UTC}
  - use: write_http
    url: http://platform.test/in-flight
    json: {sensor: "{{ station }}", at: "{{ TIMESTAMP }}", value: "{{ Level }}"}
    batch: 100
    retries: 0
---
name: alarms
steps:
  - {use: read_http, url: "http://vendor.test/alarms", params: {after: "{{ cursor }}"}, records: data, cursor: id}
  - {use: write_sql, url: "sqlite:///out/site.db", table: alarms, mode: append}
---
name: notes
description: One note quotes the secret, and the platform refused it.
steps:
  - use: read_http
    url: http://vendor.test/notes
    params: {after: "{{ cursor }}"}
    auth: {bearer: "{{ secret.vendor }}"}
    records: data
    cursor: id
  - {use: write_http, url: "http://platform.test/notes", key: id, reject_on: [422]}
---
name: scada-by-id
steps:
  - {use: read_sql, url: "sqlite:///scada.db", query: "SELECT id, value FROM history", cursor: id}
  - {use: write_sql, url: "sqlite:///out/site.db", table: scada_by_id, mode: append}
---
name: scada-by-time
steps:
  - use: read_sql
    url: sqlite:///scada.db
    table: history
    cursor: at
    time: at
    series: sensor
    start: "2026-05-01T00:00:00Z"
  - {use: write_sql, url: "sqlite:///out/site.db", table: scada_by_time}
---
name: recordings
steps:
  - {use: list_files, path: "recordings/*.txt", sidecar: .json}
  - {use: block, block: shout}
  - {use: write_dataset, dataset: recordings}
  - {use: write_project, project: keywords, label: "{{ word }}", split: {training: 50, testing: 50}}
---
name: locked
description: Its typed password has expired, so it is in an incident.
health: {errored_after: 1}
steps:
  - {use: read_http, url: "http://vendor.test/locked", auth: {basic: {user: field, password: hunter2}}, records: data}
