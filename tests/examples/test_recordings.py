"""Loads recordings in two lots, stops halfway through the second, and compares with an undisturbed load."""

import json
import runpy
import shutil
import sys
import wave
from collections import defaultdict
from hashlib import sha256
from pathlib import Path

import pytest

from core.datasets.reports import run_report
from core.operations.data.blocks import add_block, item_logs
from core.pipelines.files import read_file
from tests.support.blocks import run_until, scripts  # noqa: F401

EXAMPLE = Path(__file__).parents[2] / "examples" / "recordings"
record = runpy.run_path(str(EXAMPLE / "record.py"))["record"]

# Starting Python some thousands of times would take minutes, so the full size runs shell scripts in its place.
QUICK_CHECK = """read -r start < "$1"; case "$start" in RIFF*) ;; *) exit 1;; esac
echo '{"metadata": {"ei_check": 1}}' > "$2/ei-metadata.json" """
QUICK_RESAMPLE = 'exec cp "$1" "$2"'


def with_its_own_scripts(deck, scripts):
    blocks = shutil.copytree(EXAMPLE / "blocks", deck.folder / "blocks")
    add_block(deck.workspace, blocks / "check", interpreter=sys.executable)
    command = [sys.executable, "-S", "resample.py", "{in_file}", "{out_dir}", "{rate}"]
    add_block(deck.workspace, blocks / "resample", command=command)
    return record


def with_quick_scripts(deck, scripts):
    scripts.add("check", QUICK_CHECK, "{in_file}", "{out_dir}", "{labels}")
    scripts.add("resample", QUICK_RESAMPLE, "{in_file}", "{out_dir}", "{rate}")

    def record_briefly(incoming, count):
        record(incoming, count)
        for path in incoming.glob("*/*.wav"):
            if path.stat().st_size > 100:
                digest = sha256(path.read_bytes()).digest()
                with wave.open(str(path), "wb") as sound:
                    sound.setparams((1, 2, 16000, 0, "NONE", ""))
                    sound.writeframes(digest)

    return record_briefly


def example_steps(name, parallel):
    [written] = read_file(EXAMPLE / "pipeline.yaml")
    listing, check, keep, resample, project = written.document["steps"]
    return [
        listing,
        check | {"parallel": parallel},
        keep | {"dataset": name},
        resample | {"parallel": parallel},
        project | {"project": name},
    ]


def manifest(scripts, project):
    return {
        each["path"].partition("/")[2]: (each["label"], each["category"], each["metadata"]["speaker"])
        for each in scripts.exported(project)
    }


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("register", "first", "more", "failing"),
    [(with_its_own_scripts, 12, 12, 2), (with_quick_scripts, 200, 40, 0)],
)
def test_a_stopped_load_ends_like_an_undisturbed_one(deck, scripts, register, first, more, failing):
    make = register(deck, scripts)
    incoming = deck.folder / "incoming"
    make(incoming, first)
    deck.run(*example_steps("live", parallel=4))
    earlier = manifest(scripts, "live")

    make(incoming, more)
    deck.write("incoming/device-9/corrupt.wav", "no sound")
    deck.write("incoming/device-9/corrupt.json", json.dumps({"label": "yes", "speaker": "speaker-1"}))
    for ending in ("wav", "json"):
        shutil.copy(incoming / f"device-1/001.{ending}", incoming / f"device-9/renamed.{ending}")
    run_until(deck, lambda: len(item_logs(deck.workspace, "test", "check")) >= first + more // 2)
    resumed = deck.run()
    deck.run(*example_steps("undisturbed", parallel=1), name="undisturbed")

    final = manifest(scripts, "live")
    assert final == manifest(scripts, "undisturbed")
    assert earlier.items() <= final.items() and len(final) == first + more - failing
    sides = defaultdict(set)
    for _, category, speaker in final.values():
        sides[speaker].add(category)
    assert {len(categories) for categories in sides.values()} == {1}
    after = run_report(step.notes for step in resumed.steps).dataset.after
    assert (after.items, after.failed, resumed.rejected) == (first + more + 1, failing, 1)


def test_a_recording_that_is_relabelled_wrongly_leaves_the_project(deck, scripts):
    with_its_own_scripts(deck, scripts)
    record(deck.folder / "incoming", 2)
    deck.run(*example_steps("live", parallel=2))

    deck.write("incoming/device-1/001.json", json.dumps({"label": "maybe", "speaker": "speaker-1"}))
    report = run_report(step.notes for step in deck.run().steps)

    assert (report.fresh.failed, report.dataset.rules["label"].failed) == (1, 1)
    assert [each["label"]["label"] for each in scripts.exported("live")] == ["no"]
