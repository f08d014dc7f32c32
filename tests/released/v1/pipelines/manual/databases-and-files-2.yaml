name: databases-and-files-2
steps:
  - use: read_sql
    url: mysql://reader:{{ secret.scada }}@scada.example.org/plant
    query: SELECT id, logged_at, tag, value FROM history WHERE quality = 'good'
    cursor: id
    time: logged_at
    series: tag
    timezone: Europe/Berlin    # for times that the database stores without a zone
