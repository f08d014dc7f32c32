"""Print the vendor's connection and as many pipelines as the argument says, as JSON for `pipedeck apply`."""

import argparse
import json
from typing import Any

ADDRESS = "http://127.0.0.1:8732"
ONE_IN = 12  # So 25 of 300 use the vendor's key.


def fleet(count: int, address: str = ADDRESS) -> list[dict[str, Any]]:
    """Pollers of one station each, the last of them with no useful time limit."""
    pollers = [
        _pipeline(f"river-{number:03}", f"{address}/public")
        if number % ONE_IN
        else _pipeline(f"well-{number:03}", "readings", connection="vendor")
        for number in range(count - 1)
    ]
    vendor = {
        "connection": "vendor",
        "url": f"{address}/vendor",
        "auth": {"bearer": "{{ secret.vendor }}"},
        "rate": 2,
        "description": "New keys come from the vendor's portal.",
    }
    return [vendor, *pollers, _pipeline("archive", f"{address}/archive", request_timeout="1d")]


def _pipeline(name: str, url: str, **settings: object) -> dict[str, Any]:
    params = {"station": name, "since": "{{ since }}", "until": "{{ until }}"}
    request = {"url": url, "params": params, "start": "1h", **settings}
    return {
        "name": name,
        "every": "1m",
        "health": {"errored_after": 1},
        "steps": [
            {"use": "read_http", **request, "records": "data", "time": "at", "series": "station"},
            {"use": "write_sql", "url": "sqlite:///readings.db", "table": "readings"},
        ],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    print(json.dumps(fleet(parser.parse_args().count), indent=2))
