import json

from sqlalchemy import update

from core.operations.data.projects import find_samples, get_project
from store.tables.projects import OfferRow
from tests.support.blocks import LIST, problems_of, record, scripts  # noqa: F401
from tests.support.cli import cli  # noqa: F401

LABELLED = LIST | {"sidecar": ".json"}
PROJECT = {"use": "write_project", "project": "words"}
HALVES = PROJECT | {"split": {"training": 1, "testing": 1}}


def placed(scripts):
    return {each["content"]: (each["label"]["label"], each["category"]) for each in scripts.exported("words")}


def test_the_export_has_the_documented_layout(deck, scripts, cli):
    scripts.arrive(**{"walk.01.csv": "a", "run.01.csv": "e", "run.02.csv": "e"})
    assert deck.run(LIST, PROJECT).new == 2

    cli("project", "export", "words", deck.folder / "out")

    everything = json.loads((deck.folder / "out/info.labels").read_text())
    [entry] = json.loads((deck.folder / "out/testing/info.labels").read_text())["files"]
    assert everything["version"] == 1 and entry | {"path": f"testing/{entry['path']}"} in everything["files"]
    assert (entry["label"], entry["boundingBoxes"]) == ({"type": "label", "label": "run"}, [])
    assert (
        entry["path"].startswith("run.") and (deck.folder / "out/testing" / entry["path"]).read_text() == "e"
    )
    assert "not an empty folder" in cli("project", "export", "words", deck.folder / "out", status=2).stderr
    assert cli.json("project", "show", "words")["categories"] == {
        "training": {"walk": 1},
        "testing": {"run": 1},
    }


def test_a_correction_replaces_the_sample_and_keeps_its_side(deck, scripts):
    record(deck, "1", "e", label="yes")
    deck.run(LABELLED, PROJECT)

    record(deck, "1", "e", label="no")
    assert (deck.run().changed, placed(scripts)) == (1, {b"e": ("no", "testing")})

    record(deck, "1", "a", label="no")
    assert (deck.run().changed, placed(scripts)) == (1, {b"a": ("no", "testing")})


def test_content_stays_while_any_item_still_has_it(deck, scripts):
    scripts.arrive(first="a", second="a")
    deck.run(LIST, PROJECT)

    scripts.arrive(first="44")
    deck.run()
    assert placed(scripts) == {b"a": ("second", "training"), b"44": ("first", "training")}


def test_a_group_stays_on_one_side_until_the_shares_are_edited(deck, scripts):
    step = PROJECT | {"group": "speaker", "label": "{{ metadata.speaker }}"}
    for number in range(40):
        record(deck, number, str(number), speaker=f"s{number % 10}")
    deck.run(LABELLED, step)
    sides = set(placed(scripts).values())
    assert len(sides) == 10 and {side for _, side in sides} == {"training", "testing"}

    for number in range(40, 50):
        record(deck, number, str(number), speaker=f"s{number % 10}")
    assert deck.run(LABELLED, step | {"split": {"training": 4, "testing": 1}}).new == 10
    assert set(placed(scripts).values()) == sides

    assert deck.run(LABELLED, step | {"split": {"validation": 1}}).changed == 50
    assert {side for _, side in placed(scripts).values()} == {"validation"}


def test_a_pinned_sample_takes_its_group_along_and_the_held_out_pin_wins(deck, scripts):
    step = PROJECT | {"group": "speaker", "category": "{{ side }}", "split": {"training": 1}}
    record(deck, "1", "a", speaker="ann", side="split")
    deck.run(LABELLED, step)

    record(deck, "2", "b", speaker="ann", side="testing")
    record(deck, "3", "c", speaker="ann", side="training")
    run = deck.run()

    assert placed(scripts) == {b"a": ("1", "testing"), b"b": ("2", "testing")}
    assert "ann is also pinned to testing" in deck.rejected(run, "write_project")[0]["reason"]


def test_one_recording_under_two_labels_stays_out_until_one_is_corrected(deck, scripts, cli):
    record(deck, "1", "a", label="yes")
    record(deck, "2", "b", label="no")
    deck.run(LABELLED, PROJECT)

    record(deck, "copy", "a", label="no")
    assert (deck.run().rejected, list(placed(scripts)), problems_of(deck)) == (
        2,
        [b"b"],
        ["disputed samples"],
    )

    record(deck, "copy", "a", label="yes")
    deck.run()
    assert (placed(scripts)[b"a"], problems_of(deck)) == (("yes", "training"), [])
    assert cli.json("rejects", "show", "test") == []


def test_an_item_that_stops_meeting_the_filter_is_withdrawn(deck, scripts):
    record(deck, "1", "a", ei_check=1)
    deck.run(LABELLED, PROJECT | {"filter": "metadata->ei_check = 1"})
    assert len(placed(scripts)) == 1

    record(deck, "1", "a", ei_check=0)
    deck.run()
    assert placed(scripts) == {}


def test_a_label_is_data_and_a_missing_one_is_a_reject(deck, scripts):
    record(deck, "1", "a", word="../../up", side="validation")
    record(deck, "2", "b", side="testing")

    run = deck.run(LABELLED, PROJECT | {"label": "{{ word }}", "category": "{{ side }}"})

    [entry] = scripts.exported("words")
    assert entry["path"].count("/") == 1 and placed(scripts) == {b"a": ("../../up", "validation")}
    assert deck.rejected(run, "write_project")[0]["reason"] == "2.wav: The item has no word."


def test_old_segments_give_way_to_those_of_an_edited_block(deck, scripts):
    scripts.arrive(a="abcd")
    deck.run(LIST, scripts.add("cut", 'split -b 1 "$1" "$2/x."'), PROJECT)

    scripts.add("cut", 'split -b 2 "$1" "$2/x."')
    deck.run()
    assert set(placed(scripts)) == {b"ab", b"cd"}

    scripts.add("cut", "true")
    deck.run()
    assert placed(scripts) == {}


def test_a_group_is_one_however_it_is_typed(deck):
    for number, speaker in enumerate(
        ["Zoë Lee", "zoë lee", "ZOË  LEE", "Zoe\u0308 Lee", "Zoë lee", "zoË LEE"]
    ):
        record(deck, number, f"sound {number}", speaker=speaker)
    project = {"use": "write_project", "project": "words", "group": "speaker"}
    deck.run(LIST | {"sidecar": ".json"}, project | {"split": {"training": 1, "validation": 1, "testing": 1}})
    assert len({each.category for each in find_samples(deck.workspace, "words").samples}) == 1
    assert get_project(deck.workspace, "words").groups == 1


def segments(scripts, count):
    """The first is silence, which all recordings share."""
    return scripts.add(
        "cut", f'echo > "$2/0"; for n in $(seq {count}); do echo $(cat "$1") $n > "$2/$n"; done'
    )


def sides_of_segments(deck):
    samples = find_samples(deck.workspace, "words", limit=1000).samples
    return {(each.item, each.file): each.category for each in samples if each.file != "0"}


def test_the_segments_of_a_recording_stay_together_through_edits_and_moves(deck, scripts):
    for number in range(6):
        record(deck, number, f"sound {number}", label="yes " if number else "yes")
    deck.run(LABELLED, segments(scripts, 3), HALVES)
    sides = {(item, side) for (item, _), side in sides_of_segments(deck).items()}
    assert len(sides) == 6 and {side for _, side in sides} == {"training", "testing"}
    assert {label for label, _ in placed(scripts).values()} == {"yes"}

    record(deck, 1, "another take", label="yes")
    deck.run(LABELLED, segments(scripts, 5), HALVES)
    for ending in ("wav", "json"):
        (deck.folder / f"incoming/1.{ending}").rename(deck.folder / f"incoming/new.{ending}")
    deck.run()
    assert {(item.replace("new", "1"), side) for (item, _), side in sides_of_segments(deck).items()} == sides


def test_what_an_earlier_version_divided_moves_only_when_asked(deck, scripts, cli):
    record(deck, 1, "a", label="yes")
    cut = segments(scripts, 12)
    deck.run(LABELLED, cut, HALVES | {"split_by": "file"})
    before = sides_of_segments(deck)
    with deck.workspace.store.write() as db:
        db.exec(update(OfferRow).values(drawn_under=None))

    record(deck, 2, "b", label="yes")
    deck.run(LABELLED, cut, HALVES)
    assert sides_of_segments(deck).items() > before.items()
    assert "1 source with samples in two splits" in cli("project", "show", "words").stdout
    assert problems_of(deck) == ["divided sources"]

    deck.run(LABELLED, cut, HALVES | {"group": "name"})
    assert problems_of(deck) == []
    assert get_project(deck.workspace, "words").leak is None


def test_a_run_that_rejects_most_items_fails_and_says_why(deck):
    for number in range(20):
        record(deck, number, f"sound {number}", speaker="ann")
    project = {"use": "write_project", "project": "words", "group": "speakr"}
    run = deck.run(LIST | {"sidecar": ".json"}, project, status="failed")
    assert "The first: 0.wav: The item has no speakr." in run.error


def test_a_label_is_never_a_bare_key_or_the_number_of_a_file(deck, scripts):
    record(deck, 1, "a", label="yes")
    for name in ("2", "no.1", "yes"):
        record(deck, name, name)

    run = deck.run(LABELLED, PROJECT)
    assert [row["reason"] for row in deck.rejected(run, "write_project")] == ["2.wav: The item has no label."]
    assert sorted(label for label, _ in placed(scripts).values()) == ["no", "yes", "yes"]

    deck.run(LABELLED, PROJECT | {"label": "label"})
    assert [label for label, _ in placed(scripts).values()] == ["yes"]


def test_new_items_that_mostly_fail_are_a_problem_until_they_pass(deck):
    def checked(rates):
        return LABELLED, {"use": "checklist", "rules": {"rate": f"metadata->rate IN ({rates})"}}, PROJECT

    for number in range(10):
        record(deck, number, f"sound {number}", label="yes", rate=8 if number else 16)
    deck.run(*checked("16"))
    deck.run()
    assert problems_of(deck) == ["checklist"]

    deck.run(*checked("8, 16"))
    assert problems_of(deck) == []


def test_a_run_tells_of_each_project(deck, cli):
    for name in (1, 2):
        record(deck, name, "a", label="yes")
    deck.apply(LABELLED, PROJECT, PROJECT | {"project": "more"})

    told = cli("run", "test").stdout

    for name in ("words", "more"):
        assert f"Project {name}: 0 before, 1 after, 1 new or changed, 1 left out as identical" in told
