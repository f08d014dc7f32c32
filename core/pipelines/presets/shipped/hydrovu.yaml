preset: hydrovu
use: read_http
description: In-Situ HydroVu. Parameters and units are given as HydroVu's ids
tried_with: a stand-in
server: https://www.hydrovu.com
login:
  auth.oauth2.token_url: Where tokens are issued.
  auth.oauth2.client_id: The API client's id.
  auth.oauth2.client_secret: Its secret.
connection:
  auth.oauth2.token_url: public-api/oauth/token
devices:
  name: locationId
  description: A location's id, such as 4562953333243904.
  listing:
    url: public-api/v1/locations/list
    records: "[].{locationId: id, name: name}"
    paging: {token_header: X-ISI-Next-Page, header: X-ISI-Start-Page}
settings:
  url: "public-api/v1/locations/{{ locationId }}/data"
  params: {startTime: "{{ since }}"}
  window_format: unix
  paging: {token_header: X-ISI-Next-Page, header: X-ISI-Start-Page}
  rate: 1000/m
  empty_on: [404]
  truncated: false
  records: parameters[].readings[]
  carry: [locationId, parameterId, unitId]
  time: timestamp
  time_format: unix
  series: [locationId, parameterId, unitId]
  types: {value: number}
