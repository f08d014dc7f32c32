import csv
import math
import runpy
from datetime import UTC, datetime
from pathlib import Path

import pytest

from core.notify.delivery import deliver_due
from core.operations.authoring.editing import apply_documents
from core.operations.running.rejects import list_rejects
from core.pipelines.files import read_file
from tests.support.cli import cli  # noqa: F401
from tests.support.sensors import DAY, killed_at

EXAMPLE = Path(__file__).parents[2] / "examples/loggers"
FIELD = runpy.run_path(str(EXAMPLE / "field.py"))
POLLS = (2, 7, 9, 10, 12, 13, 14, 17, 23, 24, 30)
KILLS = {2: 7, 10: 12, 17: 4}
"""By day, the boundary at which a run of the boreholes dies."""


def by_hand(field):
    """Every reading, worked out as the makers' manuals have it."""
    rows = list(csv.DictReader((EXAMPLE / "sensors.csv").read_text().splitlines()))
    found = [("BARO", at, FIELD["air"](hour)) for hour, at in field.hours("MET")]
    for logger in ("BH01", "BH02", "BH03"):
        for hour, at in field.hours(logger):
            ln = math.log(FIELD["ohms"](hour))
            celsius = 1 / (1.4051e-3 + 2.369e-4 * ln + 1.019e-7 * ln**3) - 273.15
            local = f"{at.astimezone(FIELD['ZONE']):%Y-%m-%d %H:%M}"
            row = [each for each in rows if each["sensor"] == f"PZ-{logger[-1]}" and each["from"] <= local][
                -1
            ]
            g, r0, k, t0, b0 = (float(row[name]) for name in ("G", "R0", "K", "T0", "B0"))
            pressure = (
                g * (FIELD["digits"](logger, hour) - r0) + k * (celsius - t0) - (FIELD["air"](hour) - b0)
            )
            found += [(f"T-{logger[-1]}", at, celsius), (row["sensor"], at, pressure)]
    return [(sensor, at, pytest.approx(value, abs=1e-9)) for sensor, at, value in sorted(found)]


def test_a_troubled_month_leaves_exactly_the_valid_readings_and_two_alerts(deck, cli, serve, clock):
    clock.time = datetime(2026, 10, 12, 10, tzinfo=UTC)  # Summer time ends on day 13.
    field = FIELD["Field"](deck.folder / "incoming", clock.now())
    deck.write("sensors.csv", (EXAMPLE / "sensors.csv").read_bytes())
    site = serve(
        lambda call: (
            field.platform(call.path, call.json, call.headers["idempotency-key"])
            if call.body
            else field.vendor(call.query)
        )
    )
    pager = serve(lambda call: {})
    text = (EXAMPLE / "pipeline.yaml").read_text().replace("http://127.0.0.1:8746", site.url)
    unscheduled = {"every": "never", "notify": {"alert_webhook": pager.url}}
    cli("config", "set", "timezone", "Europe/Berlin")
    documents = [written.document | unscheduled for written in read_file(deck.write("pipeline.yaml", text))]
    apply_documents(deck.workspace, documents)

    for day in POLLS:
        clock.time = field.start + day * DAY
        field.advance(clock.now())
        if day in KILLS:
            with killed_at(KILLS[day]):
                deck.run(name="boreholes", status="failed")
        else:
            deck.run(name="boreholes")
        deck.run(name="quarry")
        deliver_due(deck.workspace)

    def held(rows):
        return sorted((logger, datetime.fromisoformat(at), value) for logger, at, value in rows)

    readings = by_hand(field)
    assert len(readings) == 7 * 30 * 24
    assert held(deck.sql("select sensor, time, value from readings", "site.db")) == readings
    assert held(field.received) == readings and len(field.sensors) == 7
    tilts = [(logger, *reading) for logger in ("Q1", "Q2") for reading in field.tilts(logger)]
    assert held(deck.sql("select logger, at, tilt from quarry", "site.db")) == tilts
    [reject] = list_rejects(deck.workspace, "boreholes").rejects
    assert reject.row["TIMESTAMP"].startswith("2099")
    clock.advance("1m")
    deliver_due(deck.workspace)
    silence, alarm = (call.json["summary"] for call in pager.calls)
    assert "Q2" in silence and "PZ-1 reached" in alarm and "warning limit of 400 kPa" in alarm
