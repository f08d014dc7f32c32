import json

import pytest

from core.operations.data.datasets import add_items, find_items, get_dataset
from core.operations.data.projects import get_project, left_out_items
from tests.support.blocks import LIST, problems_of, record, scripts  # noqa: F401
from tests.support.cli import cli  # noqa: F401

RECORDINGS = LIST | {"sidecar": ".json"}
KEEP = {"use": "write_dataset", "dataset": "kept"}
PROJECT = {"use": "write_project", "project": "words"}


def marking(**values):
    return f"echo '{json.dumps({'metadata': values})}' > \"$2/ei-metadata.json\""


def failures(deck, dataset="kept"):
    return {item.name: item.failures for item in find_items(deck.workspace, dataset).items}


def test_rules_in_the_pipeline_mark_items_and_say_why(deck, cli):
    record(deck, "good", "a", rate=16000, seconds=2.5)
    record(deck, "bad", "b", rate=8000)
    rules = {"rate": "metadata->rate = 16000", "length": "metadata->seconds BETWEEN 1 AND 10"}

    deck.run(RECORDINGS, {"use": "checklist", "rules": rules}, KEEP, PROJECT)

    assert failures(deck) == {
        "bad.wav": {"rate": "rate is 8000", "length": "seconds is missing"},
        "good.wav": {},
    }
    assert "rate is 8000" in cli("dataset", "show", "kept", "--failed").stdout
    [left_out] = left_out_items(deck.workspace, "words")
    assert (left_out.item, "rate is 8000" in left_out.reason) == ("bad.wav", True)

    deck.run(RECORDINGS, {"use": "checklist", "rules": {"rate": "metadata->rate >= 8000"}}, KEEP, PROJECT)
    assert (list(get_dataset(deck.workspace, "kept").rules), get_project(deck.workspace, "words").count) == (
        ["rate"],
        2,
    )


@pytest.mark.parametrize(
    ("first", "failed"),
    [
        ({"ei_check_present": 0, "ei_check": 0}, "present"),
        ({"ei_check_present": False}, "present"),
        ({"ei_check": 0}, "ei_check"),
    ],
)
def test_a_later_check_hides_no_failure(deck, scripts, first, failed):
    scripts.arrive(a="a")
    checks = (
        scripts.add("one", f"echo too quiet; {marking(**first)}"),
        scripts.add("two", marking(ei_check_x=1, ei_check=1)),
    )

    run = deck.run(LIST, *checks, KEEP, PROJECT)

    assert failures(deck) == {"a": {failed: "too quiet (one)"}}
    assert (run.report.project.after, run.report.project.fresh.failed, problems_of(deck)) == (
        0,
        1,
        ["no samples"],
    )


def test_rules_with_no_mark_give_one(deck, scripts):
    scripts.arrive(a="a")
    check = scripts.add("check", marking(ei_check_rate=1))
    assert deck.run(LIST, check, PROJECT | {"filter": "metadata->ei_check = 1"}).new == 1


def test_a_rule_that_one_file_of_an_item_fails_has_failed(deck, scripts):
    scripts.arrive(**{"take/a": "bad", "take/b": "good"})
    code = f'if grep -q bad "$1"; then {marking(ei_check_x=0)}; else {marking(ei_check_x=1, ei_check=1)}; fi'
    deck.run(LIST, scripts.add("check", code), KEEP)
    assert failures(deck) == {"take": {"x": "failed by check"}}


def test_a_filter_on_the_mark_lets_failed_items_into_a_project(deck):
    record(deck, "1", "a", ei_check=0)
    assert deck.run(RECORDINGS, PROJECT | {"filter": "metadata->ei_check = 0"}).new == 1


def test_a_rule_goes_from_a_dataset_with_the_script_or_the_step_that_wrote_it(deck, scripts):
    add_items(deck.workspace, "raw", [deck.write("a", "a")])
    from_raw = {"filter": "dataset = 'raw'"}
    deck.run(scripts.add("check", marking(ei_check_old=0)) | from_raw)

    scripts.add("check", marking(ei_check_new=0))
    deck.run()
    assert list(failures(deck, "raw")["a"]) == ["new"]

    deck.run({"use": "read_dataset", "dataset": "raw"}, PROJECT)
    assert (failures(deck, "raw"), get_project(deck.workspace, "words").count) == ({"a": {}}, 1)


@pytest.mark.parametrize(
    ("where", "met"),
    [
        ("metadata->site = 'oslo'", ["1"]),
        ("metadata->>'site' != 'oslo' AND metadata->age > 40", ["2"]),
        ("metadata->age IN (9, 10) OR 100 < metadata->age", ["1"]),
        ("metadata->age * 2 = 82", ["2"]),
        ("metadata->age = '9'", ["1"]),
        ("metadata->mic-type IS NULL AND name != 'metadata->age'", ["2", "3"]),
    ],
)
def test_a_filter_step_reads_metadata_as_an_item_filter_does(deck, where, met):
    record(deck, "1", "a", site="oslo", age=9, **{"mic-type": "x"})
    record(deck, "2", "b", site="rome", age=41)
    record(deck, "3", "c", site="rome", age="unknown")
    assert [row["name"][0] for row in deck.output(RECORDINGS, {"use": "filter", "where": where})] == met


def test_steps_above_a_dataset_and_a_block_count_each_item_once(deck, scripts):
    for name, seconds in enumerate([1, 2, 30]):
        record(deck, name, f"sound {name}", seconds=seconds)
    run = deck.run(
        LIST | {"sidecar": ".json"},
        {"use": "check", "rules": {"short": "metadata->seconds < 10"}},
        {"use": "checklist", "rules": {"long": "metadata->seconds > 1"}},
        {"use": "write_dataset", "dataset": "kept"},
        scripts.add("copy", 'cp "$1" "$2"'),
    )
    check, marks = run.steps[1:3]
    assert (check.rows_in, check.rows_out, check.rejected) == (3, 2, 1)
    assert (marks.rows_in, marks.rows_out, marks.notes["failed long"]) == (2, 2, 1)
