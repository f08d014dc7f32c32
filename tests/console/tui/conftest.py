import pytest

from core.operations.monitoring.overview import overview
from tests.support.runs import present

ROWS = {"use": "rows", "rows": [{"n": 1}, {"n": 2}, {"n": 3}]}
LOST_FOLDER = {"use": "read_files", "path": "gone/*.csv"}


@pytest.fixture(autouse=True)
def _in_colour_and_in_the_tests_folder(monkeypatch, deck):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.chdir(deck.folder)


@pytest.fixture
def service(workspace):
    """Alive, but it runs nothing until a test works off the queue."""
    with present(workspace) as node:
        yield node


@pytest.fixture
def health(workspace):
    return lambda: {pipeline.name: pipeline.health for pipeline in overview(workspace).pipelines}


@pytest.fixture
def fleet(deck, clock, service):
    """`dam` is errored; `mast` and `well` are healthy."""
    deck.run(LOST_FOLDER, name="dam", status="failed", health={"errored_after": 1}, every="1h")
    clock.advance("5m")
    deck.run(ROWS, name="well", every="15m", tags=["south"], description="Water levels")
    clock.advance("5m")
    deck.run(ROWS, name="mast", every="1h")
    clock.advance("2m")


@pytest.fixture
def logger(deck, clock):
    """Hourly readings of A and B since midnight. B lacks 03:00 to 05:00, and stops at 08:00."""
    hours = {"A": range(12), "B": [0, 1, 2, 6, 7, 8]}
    lines = [f"{name},2026-06-15T{hour:02}:00Z,{hour}" for name in hours for hour in hours[name]]
    deck.write("in.csv", "\n".join(["sensor,at,level", *lines, "A,2026-06-15T11:30Z,999", ""]))
    return deck.run(
        {"use": "read_files", "path": "in.csv", "time": "at", "series": "sensor"},
        {"use": "check", "rules": {"plausible": "level < 100"}},
        {"use": "compute", "columns": {"mm": "level * 1000"}},
        {"use": "write_sql", "url": "sqlite:///out.db", "table": "levels"},
        name="logger",
        every="1h",
    )
