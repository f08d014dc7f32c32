"""Has the release of format 1 write v1/workspace.tar.gz and v1/backup.tar.gz.

    python -m tests.released.make_v1 RELEASE

RELEASE is a folder with the code of commit 713772e, as from `git archive`. The archives stand for what users
have on their disks: make them again only to add a case, and never with later code.
"""

import json
import shutil
import subprocess
import sys
import tarfile
from datetime import timedelta
from pathlib import Path

from console.demo.loopback import serving
from tests.released.field import LAST_RUN, SECRET, SECRET_NOTE, ZONE, Field, proxy_settings
from tests.released.unpacking import PLACEHOLDER, V1

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
SITECUSTOMIZE = """\
import os, socket
from datetime import datetime
from core.clock import Clock
Clock.now = lambda self: datetime.fromisoformat(os.environ["RELEASE_NOW"])
socket.gethostname = lambda: "field-office"
"""
"""Gives the command and its workers a fixed time and a neutral host name."""
BLOCK = """\
basename "$1" >> ../../out/block.log
tr a-z A-Z < "$1" > "$2/$(basename "$1")"
echo '{"version": 1, "action": "add", "metadata": {"ei_check": 1}}' > "$2/ei-metadata.json"
echo shouted
"""
EMPTY_SERVERS = {
    "readings": [],
    "alarms": [],
    "notes": [{"id": 1, "text": "installed"}],
    "locked": [{"id": 1}],
    "sensors": [],
    "received": {},
    "requests": [],
}


class Release:
    def __init__(self, code, folder):
        self.code, self.folder, self.now = code, folder, LAST_RUN - 20 * DAY
        self.environment = {"PATH": "/usr/bin:/bin", "PIPEDECK_HOME": str(folder / "home")}

    def __call__(self, *arguments, input="", status=0):
        own = {"PYTHONPATH": f"{self.code}:{self.folder / 'startup'}", "RELEASE_NOW": self.now.isoformat()}
        done = subprocess.run(
            [sys.executable, "-P", "-m", "console", *map(str, arguments)],
            cwd=self.folder / "field",
            env=self.environment | own,
            input=input,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, f"{arguments}\n{done.stdout}{done.stderr}"
        return done.stdout

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def run_all(self, failing=()):
        for name in sorted(pipeline["name"] for pipeline in self.json("list")):
            self("run", name, status=int(name in failing))


def add_readings(field, now, first_id):
    for number, hours in enumerate((6, 4, 2), first_id):
        at, value = now - hours * HOUR, number + 0.5
        field.add_to_weir(at, value)
        for station in ("BH01", "BH02"):
            field.add_to_borehole(station, at, value)
        for sensor in ("PZ-1", "PZ-2"):
            field.add_to_vendor(sensor, at, value)
        field.add_to_gate("opened")
        field.add_alarm(number)
        field.add_to_scada(number, at, value)
    field.add_recording(f"ann-{first_id}", "yes")
    field.add_recording(f"bob-{first_id}", "no")


def live_three_weeks(pipedeck, field):
    """Long enough for the ledger to forget the first readings, and keep only their span."""
    pipedeck("config", "set", "timezone", ZONE)
    pipedeck("secret", "set", "vendor", input=SECRET)
    field.append("blocks/shout/shout.sh", BLOCK)
    pipedeck("block", "add", "blocks/shout", "--", "sh", "shout.sh", "{in_file}", "{out_dir}")
    field.append("sensors.csv", "station,sensor,gain\nBH01,L-1,2\nBH02,L-2,4\nBH03,L-3,8\n")
    field.append("pipelines.yaml", (V1 / "workspace.yaml").read_text())
    pipedeck("apply", "pipelines.yaml")
    add_readings(field, pipedeck.now, 1)
    field.add_to_vendor("PZ-0", pipedeck.now - HOUR, 0.5)
    pipedeck.run_all()

    pipedeck.now = LAST_RUN - 3 * DAY
    add_readings(field, pipedeck.now, 4)
    pipedeck.run_all()
    pipedeck("duplicate", "vendor", "vendor-daily", "--every", "1d", "--backtrack", "3d")
    pipedeck("state", "retire", "vendor", "PZ-0")
    field.append("weir.yaml", pipedeck("export", "weir").replace("15m", "10m"))
    pipedeck("apply", "weir.yaml")

    pipedeck.now = LAST_RUN
    add_readings(field, pipedeck.now, 7)
    field.add_to_weir(LAST_RUN - 1.5 * HOUR, 950.5)
    field.add_to_weir(LAST_RUN - HOUR, "FAULT")
    field.add_alarm(11)  # 10 is still to be committed, here and below.
    field.add_to_scada(11, LAST_RUN - HOUR, 11.5)
    field.saved["notes"].append({"id": 2, "text": SECRET_NOTE})
    field.refusals = {"notes": 422, "in-flight": 503, "locked": 401}
    pipedeck.run_all(failing=("in-flight", "locked"))
    pipedeck("resync", "vendor")
    pipedeck("state", "rewind", "rewound", "--to", "30d", "--yes")
    pipedeck("pause", "vendor-daily")
    field.saved["api key"] = pipedeck("key", "create", "ci", "--scope", "read").strip()


def note_reports(pipedeck, field):
    """What the release itself says of the workspace, for later versions to be compared with."""
    names = sorted(pipeline["name"] for pipeline in pipedeck.json("list"))
    commands = ["list", "runs --limit 1000", "incident list", "key list", "secret list", "block list"]
    commands += ["dataset show recordings", "dataset show readings", "project show keywords", "versions weir"]
    for name in names:
        commands += [f"{verb} {name}" for verb in ("state show", "state history", "rejects show")]
    for run in pipedeck.json("runs", "weir"):
        commands += [f"rows {run['id']} check", f"rows {run['id']} check --rejected", f"logs {run['id']}"]
    field.saved["reports"] = {command: pipedeck.json(*command.split()) for command in commands}
    field.saved["definitions"] = {name: pipedeck("export", name) for name in names}
    pipedeck("project", "export", "keywords", "exported")


def without_owner(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def main(code):
    folder = Path(PLACEHOLDER)
    folder.mkdir()
    try:
        for name in ("field/out", "startup"):
            (folder / name).mkdir(parents=True)
        (folder / "startup/sitecustomize.py").write_text(SITECUSTOMIZE)
        (folder / "field/servers.json").write_text(json.dumps(EMPTY_SERVERS))
        pipedeck = Release(code, folder)
        field = Field(folder / "field", lambda: pipedeck.now)
        with serving(field.answer) as url:
            pipedeck.environment |= proxy_settings(url)
            live_three_weeks(pipedeck, field)
        note_reports(pipedeck, field)
        field.save()
        pipedeck("backup", folder / "backup.tar.gz")
        shutil.copyfile(folder / "backup.tar.gz", V1 / "backup.tar.gz")
        with tarfile.open(V1 / "workspace.tar.gz", "w:gz") as archive:
            for name in ("home", "field"):
                archive.add(folder / name, name, filter=without_owner)
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
