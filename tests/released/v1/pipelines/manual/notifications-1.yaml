name: notifications-1
notify:
  email: {to: [ops@example.org], when: new_data}    # always (the default), new_data or never
  webhook: https://example.org/run-finished
  alert_webhook: "{{ secret.pager_url }}"
steps:
  - {use: read_files, path: "incoming/*_Hourly.dat"}
  - {use: write_sql, url: "sqlite:///some.db", table: some}
