"""What the release of format 1 stored opens whole, and runs on with nothing lost, doubled or sent again.

make_v1.py tells the workspace's story, and v1/workspace.yaml has its pipelines. A failure here is a broken
promise to users: mend the code, and leave the archives as they are.
"""

import json
import socket
from collections import Counter
from contextlib import ExitStack, closing
from datetime import timedelta

import httpx
import pytest

from console.api.server import serving
from core.workspace import Workspace
from tests.released.field import LAST_RUN, SECRET, SECRET_NOTE, Field, proxy_settings
from tests.released.unpacking import unpack_backup, unpack_workspace
from tests.support.cli import Cli
from tests.support.clock import FakeClock
from tests.support.database_servers import free_port
from tests.support.runs import service_thread

MINUTE, HOUR = timedelta(minutes=1), timedelta(hours=1)
WITH_RESYNC = ("weir", "boreholes", "in-flight", "vendor", "vendor-daily", "rewound", "scada-by-time")
SENDERS = {"boreholes", "gate", "vendor", "vendor-daily", "rewound", "in-flight", "alarms", "scada-by-id"}
PROMISED = {
    "list": "id name description tags version schedule last_success consecutive_failures",
    "runs": "id pipeline version trigger status started_at finished_at new changed rejected error",
    "incident list": "id state cause opened_at",
    "state show": "positions destinations",
    "block list": "id name folder mode",
}
"""Of these reports, the fields that must read as they did. Of the others, all that the release gave."""

both_ways = pytest.mark.parametrize("way", ["in place", "from the backup"])


class Site(ExitStack):
    """The released workspace and its field, unpacked in `folder`. Today's code first sees it in `open`."""

    def __init__(self, folder, way):
        super().__init__()
        self.home, self.clock = folder / "home", FakeClock(LAST_RUN + 15 * MINUTE)
        self.backup = unpack_workspace(folder) if way == "in place" else unpack_backup(folder)
        self.field = Field(folder / "field", self.clock.now)
        self.reports = self.field.saved["reports"]
        self._held = self.field.targets()

    def open(self):
        if self.backup and not self.home.exists():
            self.restore("--up-to-date")
        self.workspace = self.enter_context(closing(Workspace.open(self.home, clock=self.clock)))
        self.enter_context(service_thread(self.workspace))
        self.cli = Cli(self.workspace)

    def restore(self, *options):
        return Cli(None).json("--home", self.home, "restore", self.backup, "--yes", *options)

    def run(self, *names):
        for name in names or sorted(pipeline["name"] for pipeline in self.reports["list"]):
            self.cli("run", name)

    def resync(self):
        for name in WITH_RESYNC:
            self.cli("resync", name)

    def edit(self, name, step_id, **settings):
        definition = self.cli.json("export", name)
        next(step for step in definition["steps"] if step["id"] == step_id).update(settings)
        (file := self.field.folder / "edited.json").write_text(json.dumps(definition))
        self.cli("apply", file)

    def expect(self, gained, lost=None):
        """Since the last look, the targets have gained and lost exactly these rows."""
        before, self._held = self._held, self.field.targets()
        for expected, more, fewer in ((gained, self._held, before), (lost or {}, before, self._held)):
            found = {name: rows for name in more if (rows := more[name] - fewer[name])}
            assert found == {name: Counter(rows) for name, rows in expected.items()}


@pytest.fixture
def way():
    return "in place"


@pytest.fixture
def site(way, tmp_path, serve, monkeypatch):
    def find_only_loopback(host, *arguments, find=socket.getaddrinfo, **options):
        assert host == "127.0.0.1", f"{host} is served by the proxy, and must not be looked up"
        return find(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", find_only_loopback)
    with Site(tmp_path, way) as made:
        for name, value in proxy_settings(serve(made.field.answer).url).items():
            monkeypatch.setenv(name, value)
        yield made


def cut_to(old, new):
    """`new` without the fields that `old` lacks, since a report may gain fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: cut_to(old[name], new[name]) for name in old if name in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(cut_to, old, new))
    return new


def promised(command, report):
    fields = next((names.split() for start, names in PROMISED.items() if command.startswith(start)), None)
    if fields is None:
        return report
    if isinstance(report, dict):
        return {name: report[name] for name in fields}
    return sorted((promised(command, entry) for entry in report), key=lambda entry: entry["id"])


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def add_new_data(site):
    """Adds to every source, and gives the rows that the targets are then to gain and to lose."""
    field, at = site.field, site.clock.now() - 5 * MINUTE
    field.add_to_weir(at, 20.5)
    for station in ("BH01", "BH03"):
        field.add_to_borehole(station, at, 20.5)
    field.add_to_gate("opened")  # The same as every line before it.
    for sensor in ("PZ-1", "PZ-3"):
        field.add_to_vendor(sensor, at, 20.5)
    field.add_alarm(12)
    field.saved["notes"].append({"id": 3, "text": "serviced"})
    field.add_to_scada(12, at, 20.5)
    field.add_recording("cat-1", "yes")
    boreholes = [("BH01", at, 20.5), ("BH03", at, 20.5)]
    vendor = [("PZ-1", at, 20.5), ("PZ-3", at, 20.5)]
    gained = {
        **dict.fromkeys(["table weir", "file weir.csv"], (("W1", at, 20.5),)),
        **dict.fromkeys(["folder boreholes", "platform boreholes", "platform in-flight"], boreholes),
        "table calibrated": [("L-1", at, 41), ("L-3", at, 164)],
        "table totals": [("BH01", 10), ("BH03", 1)],
        "table gate": [("opened",)],
        **dict.fromkeys(["file gate.csv", "platform gate"], (("north", "opened"),)),
        **dict.fromkeys(["table vendor", "platform vendor", "platform rewound"], vendor),
        "sensors": [("BH03",), ("PZ-3",)],
        "table alarms": [(12,)],
        "platform notes": [(3, "serviced")],
        "table scada_by_id": [(12,)],
        "table scada_by_time": [("flow", at, 20.5)],
        "block calls": [("cat-1.txt",)],
    }
    return gained, {"table totals": [("BH01", 9)]}


@both_ways
def test_all_that_was_stored_is_there(site, tmp_path):
    site.open()

    for command, report in site.reports.items():
        old, new = promised(command, report), promised(command, site.cli.json(*command.split()))
        assert cut_to(old, new) == old, command
    for item in site.cli.json("dataset", "show", "recordings")["items"]:
        recorded = (site.field.folder / "recordings" / item["name"]).read_text()
        assert files_in(tmp_path / item["folder"]) == {item["name"]: recorded.upper()}
    site.cli("project", "export", "keywords", tmp_path / "exported")
    assert files_in(tmp_path / "exported") == files_in(site.field.folder / "exported")
    with serving(site.workspace, "127.0.0.1", free_port()) as url:
        key = {"x-api-key": site.field.saved["api key"]}
        answer = httpx.get(f"{url}/v1/api/organizations/1/pipelines/1", headers=key, trust_env=False)
    assert answer.json()["pipeline"]["name"] == "weir"


@both_ways
def test_it_runs_on_with_no_data_and_then_with_new_late_and_repeated_data(site):
    field, rejects = site.field, site.reports["rejects show weir"]
    site.open()

    site.run()
    site.expect({})
    assert field.posts == ["in-flight"]  # Known by its idempotency key, or its rows would have been gained.
    assert cut_to(rejects, site.cli.json("rejects", "show", "weir")) == rejects

    expected = add_new_data(site)
    site.run()
    site.expect(*expected)
    assert site.cli.json("dataset", "show", "readings")["count"] == 19 + 2
    assert site.cli.json("dataset", "show", "recordings")["count"] == 6 + 1
    assert site.cli.json("project", "show", "keywords")["count"] == 6 + 1

    # Each of these lies among readings that the release delivered.
    late, corrected = LAST_RUN - 5 * HOUR, LAST_RUN - 4 * HOUR
    field.add_to_weir(late, 30.5)
    field.add_to_weir(corrected, 8.5)  # A line that it has already.
    field.add_to_borehole("BH02", late, 30.5)
    field.add_to_vendor("PZ-2", late, 30.5)
    field.add_to_vendor("PZ-2", corrected, 31.5)
    field.add_alarm(10)
    field.add_to_scada(10, late, 30.5)
    site.run()
    site.resync()
    vendor = [("PZ-2", late, 30.5), ("PZ-2", corrected, 31.5)]
    site.expect(
        {
            **dict.fromkeys(["table weir", "file weir.csv"], (("W1", late, 30.5),)),
            "folder boreholes": [("BH02", late, 30.5)],
            **dict.fromkeys(["platform boreholes", "platform in-flight"], (("BH02", late, 30.5),)),
            "table calibrated": [("L-2", late, 122)],
            "table totals": [("BH02", 10)],
            **dict.fromkeys(["table vendor", "platform vendor"], vendor),
            "platform rewound": vendor[:1],  # An append takes no correction.
            **dict.fromkeys(["table alarms", "table scada_by_id"], ((10,),)),
            "table scada_by_time": [("flow", late, 30.5)],
        },
        lost={"table totals": [("BH02", 9)], "table vendor": [("PZ-2", corrected, 8.5)]},
    )

    field.posts.clear()
    site.resync()
    site.run()
    site.expect({})
    assert field.posts == []


@pytest.mark.parametrize(("way", "wait"), [("in place", "0s"), ("from the backup", "500d")])
def test_data_that_came_before_the_upgrade_is_not_taken_for_delivered(site, wait):
    site.clock.advance(wait)
    expected = add_new_data(site)
    site.open()

    site.run()
    site.resync()

    site.expect(*expected)


def test_old_readings_that_are_read_again_are_not_sent_again(site):
    incoming = site.field.folder / "incoming"
    site.field.append("incoming/BH01_Hourly.dat.1", (incoming / "BH01_Hourly.dat").read_text())
    site.open()

    site.run("boreholes", "calibrated")
    for name in ("weir", "boreholes", "vendor", "scada-by-time"):
        site.cli("state", "clear", name, "--positions", "--yes")
        site.run(name)

    site.expect({})
    assert site.field.posts == []


@both_ways
def test_rejects_can_be_retried(site):
    site.open()
    assert SECRET not in site.cli("rejects", "show", "notes").stdout
    site.edit("weir", "check", rules={"plausible": "value is null or value < 1000"})
    site.edit("weir", "read_files", missing="FAULT")
    site.edit("notes", "write_http", allow_secrets="text")

    for name in ("weir", "notes"):
        site.cli("rejects", "retry", name)
        assert site.cli.json("rejects", "show", name) == []

    weir = [("W1", LAST_RUN - 90 * MINUTE, 950.5), ("W1", LAST_RUN - HOUR, None)]
    site.expect({"table weir": weir, "file weir.csv": weir, "platform notes": [(2, SECRET_NOTE)]})


def test_old_changes_can_be_undone_and_an_old_incident_closes(site):
    site.open()

    site.cli("state", "undo", "vendor")
    site.cli("state", "undo", "rewound")
    site.cli("revert", "weir", 1)
    site.run("locked", "vendor", "rewound", "weir")

    assert not any(each["retired"] for each in site.cli.json("state", "show", "vendor")["positions"])
    assert "every: 15m" in site.cli("export", "weir").stdout
    assert "secret:typed_password" not in [each["cause"] for each in site.cli.json("incident", "list")]
    site.expect({})


def test_applying_the_users_own_files_again_loses_no_state(site):
    site.open()

    site.cli("apply", site.field.folder / "pipelines.yaml")
    for name in ("vendor-daily", "gate"):
        (file := site.field.folder / "exported.yaml").write_text(site.field.saved["definitions"][name])
        site.cli("apply", file)
    site.run()

    site.expect({})


@pytest.mark.parametrize("way", ["from the backup"])
def test_a_restore_into_an_empty_workspace_holds_what_might_send_again(site):
    restored = site.restore()

    assert set(restored["held"]) >= SENDERS
    assert restored["keys_left_out"] == ["ci"]


@pytest.mark.parametrize("way", ["from the backup"])
def test_restoring_the_old_backup_over_later_work_repeats_nothing(site):
    expected = add_new_data(site)
    site.open()
    site.run()
    site.expect(*expected)
    site.close()

    held = site.restore()["held"]
    site.open()
    site.run(*sorted({pipeline["name"] for pipeline in site.reports["list"]} - set(held)))

    assert not {"boreholes", "vendor", "vendor-daily"} & set(held)
    site.expect({"block calls": [("cat-1.txt",)]})  # The dataset and the block's results went back.
