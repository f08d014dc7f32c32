name: notifications-2
notify:
  webhook:
    url: https://ci.example.org/train
    headers: {Authorization: "Bearer {{ secret.ci }}"}
steps:
  - {use: read_files, path: "incoming/*_Hourly.dat"}
  - {use: write_sql, url: "sqlite:///some.db", table: some}
