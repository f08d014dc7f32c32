preset: things_stack
use: read_http
description: The Things Stack's stored uplinks. Switch on the application's storage first
tried_with: recorded answers
server: https://eu1.cloud.thethings.network
login:
  auth.bearer: An API key that may read the application's traffic.
devices:
  name: application
  description: An application's id, such as north-dam.
settings:
  url: "api/v3/as/applications/{{ application }}/packages/storage/uplink_message"
  params: {after: "{{ since }}", before: "{{ until }}", order: received_at, limit: 1000}
  headers: {Accept: text/event-stream}
  max_rows: 1000
  # Storage lags a little behind the uplinks.
  overlap: 30m
  format: jsonl
  # A stream that breaks off ends in a line with an error.
  accept: >-
    !starts_with(to_string(@), '{"error"') && !contains(to_string(@), `"\n{\"error\""`)
  # A counter or a port that is 0 is left out of an uplink.
  records: >-
    result && merge(result.uplink_message.decoded_payload || `{}`, {
      device_id: result.end_device_ids.device_id, received_at: result.received_at,
      f_cnt: result.uplink_message.f_cnt || `0`, f_port: result.uplink_message.f_port || `0`,
      frm_payload: result.uplink_message.frm_payload})
  time: received_at
  series: [device_id]
  types: {frm_payload: text}
