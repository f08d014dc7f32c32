"""A made-up logger vendor and a pager, on this machine. Run it, and leave it running."""

import json
import time
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

PORT = 8732
MOST_IN_A_SECOND = 3


class Vendor(ThreadingHTTPServer):
    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.keys_issued = 1
        self.pages: list[str] = []
        self.refused_logins = self.too_many = 0
        self._calls = deque[float](maxlen=MOST_IN_A_SECOND + 1)
        self.clock = time.monotonic

    def is_over_limit(self) -> bool:
        self._calls.append(self.clock())
        return len(self._calls) > MOST_IN_A_SECOND and self._calls[-1] - self._calls[0] < 1

    @property
    def key(self) -> str:
        return f"example-key-{self.keys_issued}"


class Handler(BaseHTTPRequestHandler):
    server: Vendor

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if path == "/archive" and self.server.keys_issued > 1:
            self._hang()
        elif path == "/complaints":
            self._answer({"refused_logins": self.server.refused_logins, "too_many": self.server.too_many})
        elif path.startswith("/vendor") and self.server.is_over_limit():
            self.server.too_many += 1
            self._answer({"error": "too many requests"}, 429)
        elif path.startswith("/vendor") and self.headers["Authorization"] != f"Bearer {self.server.key}":
            self.server.refused_logins += 1
            self._answer({"error": f"[auth] {self.headers['Authorization']} has expired"}, 401)
        else:
            asked = dict(parse_qsl(query))
            self._answer({"data": _readings(**asked) if "since" in asked else []})

    def do_POST(self) -> None:
        if self.path == "/expire":
            self.server.keys_issued += 1
            self._answer({"new_key": self.server.key})
            return
        page = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"]
        self.server.pages.append(page)
        print(f"--- The pager goes off ---\n{page}", flush=True)
        self._answer({})

    def _answer(self, body: object, status: int = 200) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() + b"\n")

    def _hang(self) -> None:
        """Begin an answer, and never finish it."""
        self.send_response(200)
        self.end_headers()
        with suppress(ConnectionError):
            while True:
                self.wfile.write(b" ")
                time.sleep(10)

    def log_message(self, format: str, *args: object) -> None:
        """Keep the terminal for the pager."""


def _readings(station: str, since: str, until: str) -> list[dict[str, object]]:
    """One for each whole minute."""
    first, last = (int(datetime.fromisoformat(moment).timestamp()) // 60 for moment in (since, until))
    return [
        {
            "station": station,
            "at": datetime.fromtimestamp(minute * 60, UTC).isoformat(),
            "level_cm": minute % 90,
        }
        for minute in range(first + 1, last + 1)
    ]


if __name__ == "__main__":
    with Vendor(PORT) as vendor, suppress(KeyboardInterrupt):
        print(
            f"The vendor is at http://127.0.0.1:{PORT}, and takes {vendor.key}. Ctrl+C closes it.", flush=True
        )
        vendor.serve_forever()
