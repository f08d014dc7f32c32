"""MQTT messages across kills of the service, and the inbox's rate beside a subscriber that writes nothing."""

import json
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from benchmarks.deployment import Deployment, deployment, until
from benchmarks.measure import print_table
from core.operations.authoring.editing import apply_documents
from core.operations.pipelines import pause_pipeline
from core.progress.inbox import Inbox
from store import runs
from tests.support.field_servers import running_mosquitto

MESSAGES = 100_000
SENSORS = 20
ROOMY_QUEUE = "max_queued_messages 0"
"""By default mosquitto drops what exceeds 1,000 messages for a subscriber that is away."""


def publish(port: int, numbers: range) -> None:
    """Returns when the broker has them all."""
    client = Client(CallbackAPIVersion.VERSION2)
    client.max_inflight_messages = 1000
    client.connect("127.0.0.1", port)
    client.loop_start()
    for start in range(0, len(numbers), 1000):
        for number in numbers[start : start + 1000]:
            reading = {"at": 1_700_000_000 + number // SENSORS * 60, "number": number, "level": number / 8}
            last = client.publish(f"site/{number % SENSORS}", json.dumps(reading), 1)
        last.wait_for_publish()
    client.disconnect()
    client.loop_stop()


@contextmanager
def subscribed(folder: Path) -> Iterator[tuple[Deployment, int, Inbox, Any]]:
    """A service whose pipeline appends, so that a reading that came twice would show."""
    with running_mosquitto(folder, settings=ROOMY_QUEUE) as broker, deployment(folder) as world:
        steps = [
            {"use": "read_mqtt", "url": broker.url, "topic": "site/{sensor}", "time": "at", "rest": "1s"},
            {"use": "write_sql", "url": "sqlite:///out.db", "table": "readings", "mode": "append"},
        ]
        apply_documents(world.workspace, [{"name": "site", "folder": str(folder), "steps": steps}])
        inbox, service = Inbox(world.workspace.inbox_folder(1) / "read_mqtt", 0), world.start("serve")
        until(lambda: inbox.note("session"), "the subscription")
        yield world, broker.port, inbox, service


def across_kills(folder: Path, messages: int, kills: int) -> tuple[int, int]:
    """The target's rows, and how many of them differ."""

    def stored() -> tuple[int, int]:
        with closing(sqlite3.connect(folder / "out.db", timeout=30)) as db:
            if not db.execute("select 1 from sqlite_master where name = 'readings'").fetchone():
                return 0, 0
            return db.execute("select count(*), count(distinct number) from readings").fetchone()

    def is_done() -> bool:
        time.sleep(0.2)
        with world.workspace.store.read() as db:
            return not (inbox.has_unread({}) or runs.active(db, 1)) and stored()[1] >= messages

    with subscribed(folder) as (world, port, inbox, service):
        share = messages // kills
        for kill in range(kills):
            numbers = range(kill * share, (kill + 1) * share)
            code = f"from benchmarks.pushed import publish; publish({port}, {numbers})"
            before = stored()[0]
            with subprocess.Popen([sys.executable, "-c", code]):
                # In turn while messages come in, and while a run delivers them.
                if kill % 2:
                    until(lambda: stored()[0] > before, "a delivery")  # noqa: B023
                else:
                    until(lambda: inbox.has_unread({}), "a message")
                world.end(service, kill=True)
                service = world.start("serve")
        until(is_done, "the last delivery")
        return stored()


def inbox_rate(folder: Path) -> float:
    """From the first to the last stamp, for a backlog that waits at the broker."""
    with subscribed(folder) as (world, port, inbox, service):
        world.end(service)
        pause_pipeline(world.workspace, "site")
        publish(port, range(MESSAGES))
        world.start("serve")
        size, file = -1, world.workspace.inbox_folder(1) / "read_mqtt/open.jsonl"
        until(file.exists, "a message")
        while size != (size := file.stat().st_size):
            time.sleep(1)
        stamps = [message.at for message in inbox.messages(file.name)]
        assert len(stamps) == MESSAGES
    return MESSAGES / (stamps[-1] - stamps[0]) * 1e6


def bare_rate(folder: Path) -> float:
    with running_mosquitto(folder, settings=ROOMY_QUEUE) as broker:
        command = [sys.executable, Path(__file__).parent / "peers/subscribe_paho.py", str(broker.port)]
        subprocess.run([*command, "0"], check=True)
        publish(broker.port, range(MESSAGES))
        return MESSAGES / float(subprocess.check_output([*command, str(MESSAGES)]))


def in_new_folder(work: Any, *arguments: int) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        return work(Path(folder), *arguments)


def main() -> None:
    rows, distinct = in_new_folder(across_kills, MESSAGES, 5)
    print(f"{MESSAGES:,} messages across 5 kills: {rows:,} rows in the target, {distinct:,} distinct\n")
    ours, bare = (median(in_new_folder(rate) for _ in range(3)) for rate in (inbox_rate, bare_rate))
    print_table(
        ["Subscriber", "Messages a second", "Share"],
        [["pipedeck's inbox", round(ours), ours / bare], ["paho, writing nothing", round(bare), 1.0]],
    )
    if (rows, distinct) != (MESSAGES, MESSAGES):
        sys.exit("Messages were lost or doubled.")


if __name__ == "__main__":
    main()
