"""Datasets and projects follow their pipeline's definition, and lose nothing on a doubt."""

import json

import PIL.Image

from core.operations.data.datasets import add_items, find_items
from core.operations.data.projects import find_samples, left_out_items
from tests.support.blocks import LIST, problems_of, record, run_until, scripts  # noqa: F401
from tests.support.cli import cli  # noqa: F401

RECORDINGS = LIST | {"sidecar": ".json"}
KEEP = {"use": "write_dataset", "dataset": "kept"}
PROJECT = {"use": "write_project", "project": "words", "label": "{{ speaker }}"}
COPY = 'cp "$1" "$2"'


def kept(deck, dataset="kept"):
    return sorted(item.name for item in find_items(deck.workspace, dataset).items)


def sampled(deck):
    return sorted((each.item, each.label) for each in find_samples(deck.workspace, "words").samples)


def without(speaker):
    return {"use": "filter", "where": f"metadata->speaker != '{speaker}'"}


def two_speakers(deck):
    record(deck, "1", "a", speaker="ann", site="oslo")
    record(deck, "2", "b", speaker="bob", site="rome")


def test_an_edited_filter_takes_items_out_and_undoing_it_runs_no_block(deck, scripts):
    two_speakers(deck)
    copy = scripts.add("copy", COPY)
    deck.run(RECORDINGS, without("nobody"), copy, KEEP, PROJECT)

    run = deck.run(RECORDINGS, without("bob"), copy, KEEP, PROJECT)
    assert (kept(deck), sampled(deck), run.changed, run.report.changes) == (
        ["1.wav"],
        [("1.wav", "ann")],
        1,
        1,
    )

    deck.run(RECORDINGS, without("nobody"), copy, KEEP, PROJECT | {"label": "{{ site }}"})
    assert sampled(deck) == [("1.wav", "oslo"), ("2.wav", "rome")]
    assert scripts.calls("copy") == ["1.wav", "2.wav"]


def test_other_targets_still_get_each_item_once(deck, scripts):
    two_speakers(deck)
    log = {"use": "write_sql", "url": "sqlite:///out.db", "table": "t", "mode": "append", "key": []}
    steps = [RECORDINGS, scripts.add("copy", COPY), KEEP, {"use": "select", "keep": ["path"]}, log]
    deck.run(*steps)
    record(deck, "3", "c", speaker="cy")
    deck.run()
    assert deck.sql("SELECT count(*) FROM t") == [(3,)]


def test_a_new_target_gets_the_earlier_items(deck):
    two_speakers(deck)
    deck.run(RECORDINGS)
    deck.run(RECORDINGS, KEEP, PROJECT)
    assert (len(kept(deck)), len(sampled(deck))) == (2, 2)


def test_a_deleted_file_stays_follows_edits_and_outlasts_a_mistaken_one(deck, scripts):
    two_speakers(deck)
    deck.run(RECORDINGS, without("nobody"), KEEP, scripts.add("copy", COPY), PROJECT)
    (deck.folder / "incoming/2.wav").unlink()
    assert deck.run().changed == 0

    deck.run(RECORDINGS, without("bob"), KEEP, scripts.add("copy", COPY), PROJECT)
    assert kept(deck) == ["1.wav"]

    twice = scripts.add("copy", 'cat "$1" "$1" > "$2/twice"')
    deck.run(RECORDINGS, without("nobody"), KEEP, twice, PROJECT)
    assert sorted(each["content"] for each in scripts.exported("words")) == [b"aa", b"bb"]
    assert (kept(deck), problems_of(deck)) == (["1.wav", "2.wav"], [])


def test_clearing_the_state_loses_no_item_whose_file_is_gone(deck, scripts, cli):
    two_speakers(deck)
    deck.run(RECORDINGS, scripts.add("copy", COPY), KEEP, PROJECT)
    (deck.folder / "incoming/2.wav").unlink()
    cli("state", "clear", "test", "--yes")

    deck.run(RECORDINGS, scripts.add("copy", COPY), KEEP, PROJECT | {"label": "{{ site }}"})

    assert (len(kept(deck)), sampled(deck)) == (2, [("1.wav", "oslo"), ("2.wav", "rome")])


def test_what_an_older_block_made_of_a_lost_file_is_a_problem(deck, scripts, cli):
    two_speakers(deck)
    deck.run(RECORDINGS, scripts.add("cut", 'cat "$1" "$1" > "$2/out"'), PROJECT)
    (deck.folder / "incoming/2.wav").unlink()

    scripts.add("cut", COPY)
    deck.run()
    assert sorted(each["content"] for each in scripts.exported("words")) == [b"a", b"bb"]
    assert problems_of(deck) == ["outdated items"]

    cli("problem", "dismiss", "test")
    deck.run()
    assert problems_of(deck) == []


def test_a_narrower_path_withdraws_and_a_moved_file_takes_its_new_label(deck):
    deck.write("incoming/yes/1.wav", "a")
    deck.write("incoming/yes/2.mp3", "b")
    by_folder = PROJECT | {"label": "{{ folder }}"}
    deck.run(LIST | {"path": "incoming/*/*"}, KEEP, by_folder)
    deck.run(LIST | {"path": "incoming/*/*.wav"}, KEEP, by_folder)

    (deck.folder / "incoming/yes").rename(deck.folder / "incoming/no")
    deck.run()

    assert (kept(deck), sampled(deck)) == (["no/1.wav"], [("no/1.wav", "no")])


def test_a_stop_in_the_first_block_leaves_no_old_output_of_the_second(deck, scripts):
    scripts.arrive(a="a", b="b")
    first = scripts.add(
        "first", f'case "$1" in */c) [ -e go ] || {{ touch busy; sleep 600; }};; esac; {COPY}'
    )
    deck.run(LIST, first, scripts.add("second", COPY), PROJECT | {"label": "x"})
    scripts.add("second", 'tr a-z A-Z < "$1" > "$2/out"')
    scripts.arrive(c="c")

    run_until(deck, (deck.folder / "first/busy").exists)
    assert sorted(each["content"] for each in scripts.exported("words")) == [b"a", b"b"]
    deck.write("first/go", "")
    deck.run()

    assert sorted(each["content"] for each in scripts.exported("words")) == [b"A", b"B", b"C"]


def test_a_broken_script_or_a_mistyped_filter_empties_nothing(deck, scripts):
    scripts.arrive(**{f"{number}": f"{number}" for number in range(20)})
    project = PROJECT | {"label": "x"}
    deck.run(LIST, scripts.add("copy", COPY), project)

    scripts.add("copy", f'grep -q 7 "$1" && {COPY}')
    for _ in range(2):
        assert "18 of 20" in deck.run(status="failed").error
    mistyped = project | {"filter": "metadata->ei_chek = 1"}
    assert "stay as they are" in deck.run(LIST, scripts.add("copy", COPY), mistyped, status="failed").error
    assert len(sampled(deck)) == 20


def test_a_script_that_is_edited_while_it_runs_publishes_nothing(deck, scripts):
    scripts.arrive(a="a")
    step = scripts.add("copy", f'{COPY}; [ -e done ] || {{ touch done; echo "# edited" >> run.sh; }}')
    assert "run.sh changed while" in deck.run(LIST, step, PROJECT | {"label": "x"}, status="failed").error
    assert sampled(deck) == []
    assert deck.run().new == 1


def test_expired_output_is_made_again_for_a_target_that_needs_it(deck, scripts, clock):
    two_speakers(deck)
    steps = [RECORDINGS, scripts.add("upper", 'tr a-z A-Z < "$1" > "$2/out"')]
    deck.run(*steps, PROJECT | {"filter": "metadata->speaker = 'ann'"})
    clock.advance("31d")
    deck.run()
    scripts.calls("upper")

    deck.run(*steps, PROJECT)

    assert (len(sampled(deck)), scripts.calls("upper")) == (2, ["2.wav"])


def test_a_table_of_paths_is_followed_too(deck, scripts):
    scripts.arrive(a="a", b="b")
    listing = {"use": "read_files", "path": "labels.csv"}
    deck.write("labels.csv", "path,speaker\nincoming/a,ann\nincoming/b,bob\n")
    deck.run(listing, PROJECT)

    (deck.folder / "incoming/a").unlink()
    assert not deck.apply(listing, {"use": "filter", "where": "speaker != 'bob'"}, PROJECT).offers
    deck.run()

    assert (sampled(deck), problems_of(deck)) == ([("incoming/a", "ann")], [])


def test_images_follow_an_edited_filter_and_size(deck):
    for name, colour in (("1", "red"), ("2", "blue")):
        record(deck, name, "", speaker=colour)
        PIL.Image.new("RGB", (8, 8), colour).save(deck.folder / f"incoming/{name}.wav", "png")
    deck.run(RECORDINGS, without("nobody"), {"use": "image", "resize": 4}, PROJECT)
    deck.run(RECORDINGS, without("blue"), {"use": "image", "resize": 2}, PROJECT)

    [sample] = find_samples(deck.workspace, "words").samples
    with PIL.Image.open(sample.path) as image:
        assert (sample.label, image.size, sample.source) == (
            "red",
            (2, 2),
            str(deck.folder / "incoming/1.wav"),
        )


def test_items_pass_through_a_standalone_block(deck, scripts):
    two_speakers(deck)
    tell = scripts.add("tell", "true", "x", mode="standalone")
    deck.run(RECORDINGS, without("nobody"), tell, PROJECT)
    deck.run(RECORDINGS, without("bob"), tell, PROJECT)
    assert sampled(deck) == [("1.wav", "ann")]


def test_a_block_that_marks_its_input_as_done_keeps_its_output(deck, scripts):
    add_items(deck.workspace, "raw", [deck.write("a", "a")])
    mark = json.dumps({"metadata": {"done": 1}})
    step = scripts.add("once", f"{COPY}; echo '{mark}' > \"$2/ei-metadata.json\"")
    deck.run(step | {"filter": "dataset = 'raw' AND metadata->done IS NULL"}, KEEP)

    deck.run()

    assert (kept(deck), scripts.calls("once")) == (["a"], ["a"])
    assert find_items(deck.workspace, "raw", "metadata->done = 1").total == 1


def test_a_block_whose_output_replaces_its_input_does_not_work_on_it_again(deck, scripts):
    scripts.arrive(a="a")
    twice = scripts.add("twice", 'cat "$1" "$1" > "$2/a"') | {"filter": "dataset = 'kept'"}
    deck.run(LIST, KEEP | {"id": "load"}, twice, KEEP | {"id": "back"})

    assert deck.run().changed == 0
    assert (find_items(deck.workspace, "kept").items[0].size, scripts.calls("twice")) == (2, ["a"])


def test_two_sources_items_of_one_name_are_kept_or_rejected(deck):
    deck.write("ann/1", "a")
    deck.write("bob/1", "b")
    sources = [LIST | {"id": site, "path": site} for site in ("ann", "bob")]
    run = deck.run(
        *sources, {"use": "union", "inputs": ["ann", "bob"]}, PROJECT | {"label": "x"}, max_rejects=1
    )
    assert len(sampled(deck)) + run.rejected == 2


def test_a_duplicate_with_another_filter_adds_to_the_project_and_takes_nothing_out(deck, cli):
    two_speakers(deck)
    deck.run(RECORDINGS, without("bob"), KEEP, PROJECT)
    cli("duplicate", "test", "other")
    deck.run(RECORDINGS, without("ann"), KEEP, PROJECT, name="other")
    assert (deck.run().changed, len(kept(deck)), len(sampled(deck))) == (0, 2, 2)


def test_an_item_that_is_removed_by_hand_takes_all_that_came_from_it(deck, scripts, cli):
    two_speakers(deck)
    deck.run(RECORDINGS, KEEP, scripts.add("copy", COPY), PROJECT)
    deck.run({"use": "read_dataset", "dataset": "kept"}, KEEP | {"dataset": "copies"}, name="reader")

    cli("dataset", "remove", "kept", "--filter", "metadata->speaker = 'bob'", "--yes")
    deck.run()
    deck.run(name="reader")
    assert (kept(deck), kept(deck, "copies"), sampled(deck)) == (["1.wav"], ["1.wav"], [("1.wav", "ann")])

    cli("dataset", "restore", "kept")
    cli("project", "remove", "words", "1.wav", "--yes")
    deck.run()
    assert sampled(deck) == [("2.wav", "bob")]
    assert [each.reason for each in left_out_items(deck.workspace, "words")] == ["was removed by hand"]
    assert "has no item 9.wav" in cli("dataset", "remove", "kept", "9.wav", "--yes", status=2).stderr


def test_a_removed_dataset_or_project_is_made_anew(deck, cli):
    two_speakers(deck)
    deck.run(RECORDINGS, KEEP, PROJECT)
    for kind, name in (("dataset", "kept"), ("project", "words")):
        cli(kind, "remove", name, "--yes")
        assert cli.json(kind, "list") == []
    assert not [path for kind in ("datasets", "projects") for path in deck.workspace.home.glob(f"{kind}/*/*")]

    assert (deck.run().new, len(kept(deck)), len(sampled(deck))) == (2, 2, 2)
