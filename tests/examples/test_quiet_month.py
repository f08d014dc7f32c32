"""The four examples, with what happens in any month, have no problem and alert nobody.

The tests take a few long strides. PIPEDECK_WHOLE_MONTH=1 has them follow the examples' schedules for 30 days.
"""

import os
import random
import runpy
import shutil
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from console.demo.loopback import Reply
from core.engine.reports import Trigger
from core.operations.admin.config import set_setting
from core.operations.admin.secrets import set_secret
from core.operations.authoring.editing import apply_documents
from core.operations.data.blocks import add_block
from core.operations.monitoring.overview import overview
from core.operations.running import runs
from core.pipelines.files import read_file
from tests.support.alerts import alerts  # noqa: F401
from tests.support.mail import hooks  # noqa: F401

EXAMPLES = Path(__file__).parents[2] / "examples"
IS_WHOLE = bool(os.environ.get("PIPEDECK_WHOLE_MONTH"))
START = datetime(2026, 10, 12, 10, tzinfo=UTC)  # Summer time ends on day 13.
pytestmark = [pytest.mark.timeout(3600)] if IS_WHOLE else []


class Month:
    def __init__(self, deck, alerts):
        self.deck, self._alerts, self.chance = deck, alerts, random.Random(16)
        self.is_down = False
        deck.workspace.clock.time = START
        set_setting(deck.workspace, "timezone", "Europe/Berlin")

    def documents(self, example, address="", served_at=""):
        folder = shutil.copytree(EXAMPLES / example, self.deck.folder, dirs_exist_ok=True)
        path = folder / "pipeline.yaml"
        path.write_text(path.read_text().replace(address, served_at))
        return [written.document for written in read_file(path)]

    def live(self, documents, before_each_run, stride, days, outages=0.0):
        """In its quick form, the pipelines run every `stride` for `days`. `outages` is the share of failing runs."""
        workspace, clock = self.deck.workspace, self.deck.workspace.clock
        connections = [document for document in documents if "steps" not in document]
        documents = [document for document in documents if "steps" in document]
        if stride and not IS_WHOLE:
            documents = [document | {"every": stride} for document in documents]
        apply_documents(workspace, connections + documents)
        end, made = START + timedelta(days=30 if IS_WHOLE else days), 0
        while clock.now() < end:
            due = min(each.next_run for each in overview(workspace).pipelines)
            midnight_passes = due.date() > clock.now().date()
            clock.time = due - timedelta(seconds=70)
            self._expect_quiet()
            self.is_down = not self.is_down and self.chance.random() < outages
            before_each_run()
            for document in documents:
                made += self.deck.run(name=document["name"], status=None).new
                if midnight_passes and document.get("nightly_resync"):
                    window = runs.resync_window(workspace, document["name"])
                    self.deck.run(name=document["name"], trigger=Trigger.RESYNC, window=window, status=None)
            self._expect_quiet()
        assert made

    def _expect_quiet(self):
        assert self._alerts() == [], self._alerts.latest
        assert [each.reason for each in overview(self.deck.workspace).pipelines if each.problems] == []


@pytest.fixture
def month(deck, alerts):
    return Month(deck, alerts)


def test_loggers_with_a_backlog_a_wrong_clock_weekends_and_blips(month, serve, clock):
    site = runpy.run_path(str(EXAMPLES / "loggers/field.py"))["Field"]
    site.hours.__globals__.update(DEATH=99, RISE=99)  # A death and rising water are no false alarms.
    field = site(month.deck.folder / "incoming", START - timedelta(days=1))

    def answer(call):
        if call.body:
            return field.platform(call.path, call.json, call.headers["idempotency-key"])
        return Reply("Try later", 500) if month.is_down else field.vendor(call.query)

    documents = month.documents("loggers", "http://127.0.0.1:8746", serve(answer).url)
    for document in documents:
        document["steps"][0] |= {"retries": 0} if "url" in document["steps"][0] else {}
        if not IS_WHOLE:
            document["health"]["silent_after"] = "12h"  # Longer than a stride.
    month.live(documents, lambda: field.advance(clock.now()), "11h", 6, outages=0.01 if IS_WHOLE else 0)


def test_on_call_pollers(month, serve):
    vendor, fleet = (
        runpy.run_path(str(EXAMPLES / "on-call" / name)) for name in ("vendor.py", "pipelines.py")
    )
    address = serve(lambda call: {"data": vendor["_readings"](**call.query)}).url
    set_secret(month.deck.workspace, "vendor", "example-key-1")
    site = {"folder": str(month.deck.folder), "every": "15m"}
    documents = [each | site if "steps" in each else each for each in fleet["fleet"](2, address)]
    month.live(documents, lambda: None, "1h", 0.2)


def test_prices_that_change_beside_a_broken_picture_and_a_missing_price(month, serve):
    shops = runpy.run_path(str(EXAMPLES / "prices/shops.py"))
    products = shops["answer"].__globals__["PRODUCTS"]

    def answer(call):
        status, kind, content = shops["answer"](call.path, call.query)
        return Reply(content, status, {"Content-Type": kind})

    def change_prices():
        for place, (*product, price) in enumerate(
            products[:-1]
        ):  # The last one's is always "Call for price".
            products[place] = *product, round(price * month.chance.uniform(0.95, 1.05), 2)

    month.live(month.documents("prices", "http://127.0.0.1:8731", serve(answer).url), change_prices, None, 7)


def test_recordings_that_come_in_bursts_with_a_corrupt_one_now_and_then(month, clock):
    deck, documents = month.deck, month.documents("recordings")
    record = runpy.run_path(str(EXAMPLES / "recordings/record.py"))["record"]
    add_block(deck.workspace, deck.folder / "blocks/check", interpreter=sys.executable)
    command = [sys.executable, "-S", "resample.py", "{in_file}", "{out_dir}", "{rate}"]
    add_block(deck.workspace, deck.folder / "blocks/resample", command=command)
    record(deck.folder / "incoming", 3)

    def go_on_recording():
        record(deck.folder / "incoming", month.chance.choice([0, 0, 1, 3]))
        corrupt = f"incoming/spare/week-{clock.now():%W}"
        if not (deck.folder / f"{corrupt}.wav").exists():
            deck.write(f"{corrupt}.wav", f"Cut short in week {clock.now():%W}.")
            deck.write(f"{corrupt}.json", '{"label": "yes", "speaker": "speaker-1"}')

    month.live(documents, go_on_recording, "1d", 5)
    assert overview(deck.workspace).pipelines[0].rejects == (5 if IS_WHOLE else 1)
