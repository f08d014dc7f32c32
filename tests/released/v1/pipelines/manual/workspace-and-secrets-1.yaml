name: typed
steps:
  - use: read_http
    url: https://loggers.example.org/readings
    auth: {basic: {user: field, password: hunter2}}
