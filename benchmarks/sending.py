"""Sends readings to a platform in batches, beside a Polars script that keeps no log of what it sent.

`python -m benchmarks.sending [ROWS...]`
"""

import json
import sys
import tempfile
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.measure import PIPEDECK, Measured, measure, print_table, typical
from benchmarks.peers.environment import SCRIPTS, program
from benchmarks.readings import write_readings

REPEATS = 3
BODIES: list[bytes] = []


class Platform(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, 4096

    def do_POST(self) -> None:
        BODIES.append(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.send_header("content-length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    def log_message(self, *_: object) -> None:
        pass


def take_digest() -> int:
    """Of what the platform has got, in any order. A reading that came twice counts twice."""
    rows = (row for body in BODIES for row in json.loads(body))
    digest = sum(hash((row["sensor"], datetime.fromisoformat(row["time"]), row["value"])) for row in rows)
    BODIES.clear()
    return digest


def send_with_pipedeck(source: Path, address: str) -> Measured:
    body = {"time": "{{ time }}", "sensor": "{{ sensor_id }}", "value": "{{ temperature }}"}
    steps = [
        {"use": "read_files", "path": str(source), "time": "time", "series": "sensor_id"},
        {"use": "write_http", "url": f"http://{address}/", "json": body, "batch": 500},
    ]
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "send.json")).write_text(json.dumps({"name": "send", "steps": steps}))
        home = {"PIPEDECK_HOME": f"{folder}/home"}
        measure([PIPEDECK, "apply", file], home)
        return measure([PIPEDECK, "run", "send"], home)


def compare(rows: int, address: str) -> list[object]:
    ours, theirs, digests = [], [], set()
    with tempfile.TemporaryDirectory(prefix="pipedeck-bench-") as folder:
        source = write_readings(Path(folder, "readings.csv"), rows)
        for _ in range(REPEATS):
            ours.append(send_with_pipedeck(source, address))
            digests.add(take_digest())
            theirs.append(measure([program("polars"), SCRIPTS / "send_polars.py", source, address]))
            digests.add(take_digest())
    if len(digests) > 1:
        raise SystemExit("The platform got different readings.")
    own, peer = typical(ours), typical(theirs)
    return [f"{rows:,}", own.seconds, own.peak_mb, peer.seconds, own.seconds / peer.seconds]


def main() -> None:
    with ThreadingHTTPServer(("127.0.0.1", 0), Platform) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        sizes = list(map(int, sys.argv[1:])) or [200_000, 1_000_000]
        report = [compare(rows, f"127.0.0.1:{server.server_port}") for rows in sizes]
    print_table(["Readings", "pipedeck, s", "MB", "Polars, s", "Times its time"], report)


if __name__ == "__main__":
    main()
