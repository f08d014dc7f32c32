import hashlib
import json

from core.notify.delivery import deliver_due
from tests.support.blocks import LIST, record, scripts  # noqa: F401
from tests.support.cli import cli  # noqa: F401
from tests.support.mail import hooks  # noqa: F401

RECORDINGS = LIST | {"sidecar": ".json"}
PROJECT = {"use": "write_project", "project": "words", "category": "{{ side }}"}


def test_a_snapshot_never_changes_and_says_where_each_sample_came_from(deck, scripts, cli):
    for name in "abc":
        record(deck, name, name, label="yes", side="training")
    upper = scripts.add("upper", 'tr a-z A-Z < "$1" > "$2/out.txt"')
    first = deck.run(RECORDINGS, upper, {"use": "write_dataset", "dataset": "d"}, name="load")
    run = deck.run({"use": "read_dataset", "dataset": "d"}, PROJECT)
    assert cli.json("project", "snapshot", "words", "march")["count"] == 3

    record(deck, "a", "a", label="no", side="training")
    record(deck, "b", "b", label="yes", side="testing")
    record(deck, "c", "corrected", label="yes", side="training")
    record(deck, "d", "d", label="yes", side="training")
    deck.run(name="load")
    deck.run()
    cli("project", "snapshot", "words", "april")

    counts = {"added": 2, "removed": 1, "moved": 1, "relabelled": 1}
    for tags in (["march"], ["march", "april"]):
        assert cli.json("project", "diff", "words", *tags).items() >= counts.items()
    assert "never changes" in cli("project", "snapshot", "words", "march", status=2).stderr
    assert "Did you mean march" in cli("project", "diff", "words", "marhc", status=2).stderr

    cli("project", "export", "words", deck.folder / "out", "--tag", "march")
    samples = json.loads((deck.folder / "out/manifest.json").read_text())["samples"]
    [sample] = [each for each in samples if each["item"] == "c.wav"]
    assert (deck.folder / "out" / sample["path"]).read_text() == "C"
    assert (sample["digest"], sample["label"], sample["split"]) == (
        hashlib.sha256(b"C").hexdigest(),
        "yes",
        "training",
    )
    assert (sample["source"], sample["run"]) == (str(deck.folder / "incoming/c.wav"), run.id)
    assert ([block["name"] for block in sample["blocks"]], first.new) == (["upper"], 3)


def test_the_webhook_names_a_snapshot_which_expires_unless_it_is_tagged(deck, cli, hooks, clock):
    record(deck, "1", "a", side="training")
    first = deck.run(RECORDINGS, PROJECT, notify={"webhook": hooks.url})
    deck.run()
    record(deck, "1", "b", side="training")
    second = deck.run()
    cli("project", "snapshot", "words", "used", "--of", f"run-{second.id}")
    record(deck, "1", "c", side="training")
    third = deck.run()
    deliver_due(deck.workspace)
    assert [call.json["snapshot"] for call in hooks.calls] == [
        f"run-{run.id}" for run in (first, first, second, third)
    ]

    clock.advance("31d")
    deck.run()

    assert [each["tag"] for each in cli.json("project", "snapshots", "words")] == [f"run-{third.id}", "used"]
    assert sorted(path.read_text() for path in deck.workspace.home.glob("projects/*/*/*")) == ["b", "c"]
    cli("project", "remove", "words", "--tag", "used", "--yes")
    assert [path.read_text() for path in deck.workspace.home.glob("projects/*/*/*")] == ["c"]
