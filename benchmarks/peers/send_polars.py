"""Posts a CSV of readings in batches of 500, and remembers nothing. Arguments: CSV HOST:PORT."""

import http.client
import sys

import polars as pl

source, address = sys.argv[1:]
connection = http.client.HTTPConnection(address)
for batch in pl.read_csv(source).select("time", sensor="sensor_id", value="temperature").iter_slices(500):
    connection.request("POST", "/", batch.write_json(), {"content-type": "application/json"})
    with connection.getresponse() as answer:
        answer.read()
        if answer.status != http.HTTPStatus.OK:
            sys.exit(f"The platform answered {answer.status}.")
