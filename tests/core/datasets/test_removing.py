"""What a person takes out stays out, and nothing else goes with it."""

import pytest

from core.operations.data import datasets, projects
from core.operations.running.plan import plan_run
from tests.support.blocks import LIST, record, scripts  # noqa: F401

RECORDINGS = LIST | {"sidecar": ".json"}
KEEP = {"use": "write_dataset", "dataset": "kept"}
PROJECT = {"use": "write_project", "project": "words"}
COPY = 'cp "$1" "$2"'


def kept(deck):
    return sorted(item.name for item in datasets.find_items(deck.workspace, "kept").items)


def sampled(deck):
    return sorted((each.item, each.label) for each in projects.find_samples(deck.workspace, "words").samples)


def planned(deck, name="test"):
    return [(line.step, line.items, line.reason) for line in plan_run(deck.workspace, name)]


def rename(deck, old, new):
    for ending in (".wav", ".json"):
        (deck.folder / f"incoming/{old}{ending}").rename(deck.folder / f"incoming/{new}{ending}")


@pytest.fixture(autouse=True)
def recordings(deck):
    record(deck, "1", "a", label="yes")
    record(deck, "2", "b", label="no")


def test_a_removed_item_stays_out_when_a_move_or_an_edit_renames_it(deck, scripts):
    copy = scripts.add("copy", COPY)
    deck.run(RECORDINGS, KEEP, copy, PROJECT)
    datasets.remove_items(deck.workspace, "kept", ["2.wav"])
    assert planned(deck) == [
        ("copy", 1, "removed by hand, so their output is withdrawn"),
        ("write_project", 1, "removed by hand, so their samples are withdrawn"),
    ]

    rename(deck, "2", "3")
    deck.run()
    assert (kept(deck), sampled(deck)) == (["1.wav"], [("1.wav", "yes")])
    deck.run(RECORDINGS, KEEP | {"folder": "raw"}, copy, PROJECT)
    assert kept(deck) == ["raw/1.wav"]

    datasets.restore_items(deck.workspace, "kept")
    deck.run()
    assert sampled(deck) == [("1.wav", "yes"), ("3.wav", "no")]


def test_the_twin_of_a_removed_item_can_be_moved(deck):
    record(deck, "3", "a", label="yes")
    deck.run(RECORDINGS, KEEP)
    datasets.remove_items(deck.workspace, "kept", ["1.wav"])
    (deck.folder / "incoming/1.wav").unlink()
    deck.run()

    rename(deck, "3", "4")
    deck.run()
    assert kept(deck) == ["2.wav", "4.wav"]


def test_removing_one_segment_leaves_the_others(deck, scripts):
    cut = scripts.add("cut", 'for n in a b; do cp "$1" "$2/$n${1##*/}"; done')
    deck.run(RECORDINGS, cut, KEEP | {"layout": "flat"})
    datasets.remove_items(deck.workspace, "kept", ["a1.wav"])
    deck.run()
    assert kept(deck) == ["a2.wav", "b1.wav", "b2.wav"]


def test_plan_tells_of_what_left_a_dataset_and_of_a_broken_sidecar(deck, scripts):
    deck.run(RECORDINGS, KEEP)
    deck.run(scripts.add("copy", COPY) | {"filter": "dataset = 'kept'"}, PROJECT, name="cut")
    deck.run({"use": "read_dataset", "dataset": "kept"}, PROJECT | {"project": "raw"}, name="raw")
    datasets.remove_items(deck.workspace, "kept", ["2.wav"])
    deck.write("incoming/1.json", "{")

    assert planned(deck, "cut") == [("copy", 1, "no longer selected, so their output is withdrawn")]
    assert [line[:2] for line in planned(deck, "raw")] == [("read_dataset", 1)]
    assert planned(deck) == [("list_files", 1, "cut short, or with a sidecar that cannot be read")]


def test_an_item_stays_out_of_a_project_when_another_pipeline_sees_it_move(deck):
    deck.run(RECORDINGS, KEEP)
    deck.run({"use": "read_dataset", "dataset": "kept"}, PROJECT, name="train")
    projects.remove_items(deck.workspace, "words", ["2.wav"])
    rename(deck, "2", "3")
    deck.run()
    deck.run(name="train")
    assert (kept(deck), sampled(deck)) == (["1.wav", "3.wav"], [("1.wav", "yes")])


def test_a_filter_spares_the_namesake_from_another_source(deck):
    deck.write("other/2.wav", "c")
    deck.run(RECORDINGS, PROJECT)
    deck.run(LIST | {"path": "other"}, PROJECT | {"label": "noise"}, name="other")

    chosen = projects.choose_items(deck.workspace, "words", [], "label = 'no'")
    assert projects.remove_items(deck.workspace, "words", chosen) == 1
    deck.run()
    deck.run(name="other")
    assert sampled(deck) == [("1.wav", "yes"), ("2.wav", "noise")]

    projects.restore_items(deck.workspace, "words", ["2.wav"])
    deck.run()
    assert ("2.wav", "no") in sampled(deck)
