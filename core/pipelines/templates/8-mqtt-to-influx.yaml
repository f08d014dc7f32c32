name: mqtt-to-influx
description: Listens to an MQTT broker, and writes its readings to InfluxDB.
every: 15m
steps:
  - use: read_mqtt
    url: mqtt://broker.example.org
    topic: site/{station}
    time: at
  - use: write_influx
    url: http://influx.example.org:8086
    database: field
    measurement: readings
