preset: thingspeak
use: read_http
description: ThingSpeak channels
tried_with: a stand-in
server: https://api.thingspeak.com
login:
  params.api_key: The channel's read key. Leave it out for a public channel.
devices:
  name: channel
  description: A channel's number, such as 9.
settings:
  url: "channels/{{ channel }}/feeds.json"
  params: {start: "{{ since }}", end: "{{ until }}", results: 8000}
  window_format: "%Y-%m-%d %H:%M:%S"
  timezone: UTC
  max_rows: 8000
  records: feeds
  time: created_at
