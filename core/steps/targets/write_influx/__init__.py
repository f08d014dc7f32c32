"""The step that writes to InfluxDB."""
