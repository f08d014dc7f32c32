"""InfluxDB, through the HTTP API of its versions 1, 2 and 3."""
