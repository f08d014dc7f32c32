import json
import os
from datetime import UTC, datetime

from core.operations.data.datasets import find_items
from tests.support.blocks import LIST, problems_of, record


def names(deck, *steps):
    return [row["name"] for row in deck.output(*steps)]


def test_a_file_that_grows_and_is_then_renamed_is_one_whole_item(deck):
    part = deck.write("incoming/a.wav.part", "half")
    assert names(deck, LIST) == []

    part.write_text("half and half")
    part.rename(part.with_suffix(""))
    [item] = deck.output()
    assert json.loads(item["files"])[0][:2] == ["a.wav", 13]
    assert names(deck) == []


def test_only_a_change_of_content_makes_an_item_new_again(deck):
    touched, edited = deck.write("incoming/a", "1"), deck.write("incoming/day/b", "1")
    deck.write("incoming/.DS_Store", "")
    assert names(deck, LIST) == ["a", "day"]

    os.utime(touched, (1, 1))
    edited.write_text("22")
    assert names(deck) == ["day"]


def test_an_item_waits_until_it_has_settled(deck):
    path = deck.write("incoming/a", "1")
    assert names(deck, LIST | {"settle": "1h"}) == []

    os.utime(path, (1, 1))
    assert names(deck) == ["a"]


def test_a_file_that_grows_during_the_wait_is_left_for_later(deck, clock, monkeypatch):
    deck.write("incoming/a", "1")
    growing = deck.write("incoming/b", "1")
    monkeypatch.setattr(type(clock), "sleep", lambda *_: growing.write_text("12"))
    assert names(deck, LIST | {"settle": "5s"}) == ["a"]


def test_a_sidecar_is_awaited_and_gives_the_metadata(deck):
    for device in "ab":
        deck.write(f"incoming/{device}/001.wav", device)
    deck.write("incoming/a/001.json", '\ufeff{"label": "yes", "gain": 3}')
    [item] = deck.output(LIST | {"path": "incoming/**/*", "sidecar": ".json"})
    assert (item["name"], json.loads(item["metadata"])) == ("a/001.wav", {"label": "yes", "gain": "3"})

    deck.write("incoming/b/001.json", "{")
    assert "not valid JSON" in deck.rejected(deck.run(), "list_files")[0]["reason"]

    deck.write("incoming/b/001.json", "{}")
    assert names(deck) == ["b/001.wav"]


def test_letter_case_is_ignored_and_clutter_is_no_data(deck):
    for name in ("a/001.WAV", "a/001.JSON", "b/002.wav", "b/002.json", "b/Thumbs.db"):
        deck.write(f"incoming/{name}", "{}")
    assert names(deck, LIST | {"path": "incoming/*/*.wav", "sidecar": ".json"}) == ["a/001.WAV", "b/002.wav"]

    folders = deck.output(LIST | {"path": "incoming/*/"})
    assert [name for name, *_ in json.loads(folders[1]["files"])] == ["002.json", "002.wav"]


def test_a_missing_folder_is_a_failure(deck):
    assert "no folder" in deck.run(LIST | {"path": "unmounted/*.wav"}, status="failed").error


def test_a_broken_sidecar_takes_nothing_away_and_is_a_problem(deck):
    for name in "abc":
        record(deck, name, name, label="yes")
    deck.run(LIST | {"sidecar": ".json"}, {"use": "write_dataset", "dataset": "raw"})

    for name in "ab":
        deck.write(f"incoming/{name}.json", "")
    run = deck.run()
    assert [line[:10] for line in deck.log(run) if line.startswith("rejected")] == ["rejected 2"]
    assert problems_of(deck) == ["unreadable items"]

    record(deck, "a", "a", label="no")
    (deck.folder / "incoming/b.wav").unlink()
    deck.run()
    assert [item.metadata["label"] for item in find_items(deck.workspace, "raw").items] == [
        "no",
        "yes",
        "yes",
    ]
    assert problems_of(deck) == []


def test_a_sidecar_that_never_comes_is_a_problem(deck, clock):
    deck.write("incoming/a.wav", "a")
    clock.time = datetime.now(UTC)
    run = deck.run(LIST | {"sidecar": ".json"})
    assert "no file has a .json sidecar yet, so all are waiting" in deck.log(run)
    assert problems_of(deck) == []

    clock.advance("25h")
    deck.run()
    assert problems_of(deck) == ["no sidecar"]

    deck.write("incoming/a.json", "{}")
    deck.run()
    assert problems_of(deck) == []
