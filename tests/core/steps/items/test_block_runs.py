import os
import subprocess
import sys
from pathlib import Path

import psutil

from core.datasets.reports import CheckTally, RuleTally, run_report
from core.operations.admin.config import set_setting
from core.operations.data.blocks import item_log, item_logs
from core.operations.data.datasets import add_items, find_items, get_dataset
from core.service.retention import prune
from tests.support.blocks import LIST, run_until, scripts  # noqa: F401
from tests.support.cli import cli  # noqa: F401

UPPER = 'grep -q bad "$1" && { echo "cannot read it" >&2; exit 3; }; tr a-z A-Z < "$1" > "$2/out.txt"'
KEEP = {"use": "write_dataset", "dataset": "out"}
FROM_RAW = {"filter": "dataset = 'raw'"}


def contents(deck, dataset="out"):
    items = find_items(deck.workspace, dataset).items
    return {
        item.name: [(deck.folder / item.folder / name).read_text() for name in item.files] for item in items
    }


def marking(**values):
    pairs = ", ".join(f'\\"{key}\\": \\"{value}\\"' for key, value in values.items())
    return f'echo "{{\\"metadata\\": {{{pairs}}}}}" > "$2/ei-metadata.json"'


def test_only_new_changed_and_failed_items_are_processed_again(deck, scripts):
    scripts.arrive(a="a", b="bad", c="c")
    first = deck.run(LIST, scripts.add("upper", UPPER), KEEP)

    assert (first.new, first.rejected, scripts.calls("upper")) == (2, 1, ["a", "b", "c"])
    assert deck.rejected(first, "upper")[0]["reason"] == "b: the block exited with status 3: cannot read it"
    assert [log.failed for log in item_logs(deck.workspace, "test", "upper")] == [True, False, False]
    assert "cannot read it" in item_log(deck.workspace, "test", "upper", "b")

    assert (deck.run().rejected, scripts.calls("upper")) == (1, ["b"])

    scripts.arrive(a="a", b="b", c="cc")
    mended = deck.run()
    assert (mended.new, mended.changed, mended.rejected, scripts.calls("upper")) == (1, 1, 0, ["b", "c"])
    assert contents(deck) == {"a": ["A"], "b": ["B"], "c": ["CC"]}
    assert (deck.run().new, scripts.calls("upper")) == (0, [])


def test_a_failed_item_whose_file_is_deleted_is_forgotten(deck, scripts):
    scripts.arrive(a="a", b="bad")
    deck.run(LIST, scripts.add("upper", UPPER), KEEP)
    (deck.folder / "incoming/b").unlink()

    assert deck.run().rejected == 0
    assert [log.item for log in item_logs(deck.workspace, "test", "upper")] == ["a"]


def test_an_edited_block_or_cleared_state_processes_everything_again(deck, scripts, cli):
    scripts.arrive(a="a", b="b")
    deck.run(LIST, scripts.add("upper", UPPER), scripts.add("copy", 'cp "$1" "$2"'), KEEP)
    scripts.calls("upper")

    scripts.add("copy", 'cat "$1" "$1" > "$2/twice.txt"')
    assert (deck.run().changed, scripts.calls("upper")) == (2, [])
    assert contents(deck) == {"a": ["AA"], "b": ["BB"]}
    assert len(list(deck.workspace.home.glob("blocks/*/*/output/*"))) == 4

    cli("state", "clear", "test", "--yes")
    assert (deck.run().changed, scripts.calls("upper")) == (0, ["a", "b"])


def test_stored_output_is_replayed_until_the_target_has_it(deck, scripts):
    add_items(deck.workspace, "raw", [deck.write("a", "a")])
    step = scripts.add("upper", UPPER) | FROM_RAW
    deck.run(
        step, {"use": "write_sql", "url": "sqlite:///out.db", "table": "t", "key": "no"}, status="failed"
    )

    assert deck.run(step, KEEP).new == 1
    assert scripts.calls("upper") == ["a"]
    assert deck.rows(deck.run(), "upper") == []


def test_output_keeps_the_order_of_the_input_when_invocations_overlap(deck, scripts):
    scripts.arrive(a="a", b="b", c="c")
    # a can end only after c has, which takes more than one at a time.
    code = 'case "$1" in */a) until [ -e c ]; do sleep 0.01; done;; esac; cp "$1" "$2"; cp "$1" .'
    step = scripts.add("copy", code) | {"parallel": 2, "item_timeout": "20s"}

    assert [row["name"] for row in deck.output(LIST, step)] == ["a", "b", "c"]


def test_the_files_of_one_item_never_overwrite_each_others_output(deck, scripts):
    scripts.arrive(**{"day/a": "a", "day/b": "b"})
    deck.run(LIST, scripts.add("upper", UPPER) | {"parallel": 2}, KEEP)

    assert find_items(deck.workspace, "out").items[0].files == ["a/out.txt", "b/out.txt"]
    assert contents(deck) == {"day": ["A", "B"]}


def test_stop_ends_every_process_and_keeps_finished_items(deck, scripts):
    scripts.arrive(a="a", b="b")
    hang = (
        'case "$1" in */b) [ -e go ] || { touch "$2/half"; sleep 600 & echo $! > p; mv p pid; wait; };; esac'
    )
    deck.apply(LIST, scripts.add("slow", f'{hang}; cp "$1" "$2"'), KEEP)
    pid = deck.folder / "slow/pid"

    run_until(deck, lambda: pid.exists() and item_logs(deck.workspace, "test", "slow"))

    assert has_ended(int(pid.read_text()))
    assert scripts.calls("slow") == ["a", "b"]
    deck.write("slow/go", "")
    deck.run()
    assert (scripts.calls("slow"), contents(deck)) == (["b"], {"a": ["a"], "b": ["b"]})


def test_stop_ends_a_daemon_that_keeps_talking(deck, scripts):
    scripts.arrive(a="a")
    daemon = "echo $$ > p; mv p pid; trap : PIPE; while :; do echo .; sleep 0.05; done"
    deck.apply(LIST, scripts.add("slow", f"(setsid env -i sh -c '{daemon}' &); sleep 600"))
    pid = deck.folder / "slow/pid"

    run_until(deck, pid.exists)

    assert not psutil.pid_exists(int(pid.read_text()))


def test_an_orphan_that_exits_is_collected_while_the_step_goes_on(deck, scripts):
    wait = '(true & echo $! > pid); while kill -0 "$(cat pid)"; do sleep 0.02; done'
    step = scripts.add("work", wait, "x", mode="standalone") | {"item_timeout": "20s"}
    assert deck.run(step, status=None).status == "succeeded"


def test_temporary_files_are_private_and_go_with_the_step(deck, scripts):
    deck.run(scripts.add("work", 'touch "$TMPDIR/a"; ls -ld "$TMPDIR" > seen', "x", mode="standalone"))
    mode, *_, folder = (deck.folder / "work/seen").read_text().split()
    assert mode.startswith("drwx------") and not Path(folder).exists()


def test_temporary_files_go_when_the_worker_is_killed(deck, scripts):
    step = scripts.add("work", 'echo "$TMPDIR" > seen; kill -9 $PPID', "x", mode="standalone")
    deck.apply(step)
    subprocess.run([sys.executable, "-m", "console", "run", "test"], capture_output=True, check=False)
    assert not Path((deck.folder / "work/seen").read_text().strip()).exists()


def test_two_pipelines_outputs_of_one_name_do_not_replace_each_other(deck, scripts):
    step = scripts.add("work", 'grep -q . "$1" && tr a-z A-Z < "$1" > "$2/out.txt"; true')
    for site in ("ann", "bob"):
        deck.write(f"{site}/001", site)
        run = deck.run(LIST | {"path": site}, step, KEEP, name=site)
    assert "namesake from the pipeline ann" in deck.rejected(run, "write_dataset")[0]["reason"]
    deck.write("bob/001", "")
    deck.run(name="bob")
    assert contents(deck) == {"001": ["ANN"]}

    again = scripts.add("again", 'tr A-Z a-z < "$1" > "$2/out.txt"') | {"filter": "dataset = 'out'"}
    deck.run(again, KEEP, name="rework")
    assert contents(deck) == {"001": ["ann"]}
    deck.write("ann/001", "anew")
    deck.run(name="ann")
    assert contents(deck) == {"001": ["ANEW"]}


def test_linked_folders_are_part_of_an_item_and_of_its_output(deck, scripts):
    scripts.arrive(**{"take/a": "a"})
    (deck.folder / "incoming/take/more").symlink_to(deck.write("elsewhere/b", "b").parent)
    (deck.folder / "elsewhere/loop").symlink_to(deck.folder / "incoming")
    deck.run(LIST, scripts.add("work", 'ln -s "$1" "$2/all"', "{in_dir}", "{out_dir}"), KEEP)
    assert contents(deck) == {"take": ["a", "b"]}

    (deck.folder / "incoming/take/broken").symlink_to(deck.folder / "unmounted")
    assert "broken" in deck.rejected(deck.run(), "list_files")[0]["reason"]


def test_files_are_on_the_disk_before_the_store_names_them(deck, scripts, monkeypatch):
    def counts(_folder):
        query = "SELECT (SELECT count(*) FROM item), (SELECT count(*) FROM sample_version)"
        synced.extend(deck.sql(query, deck.workspace.home / "store.db"))

    synced = []
    monkeypatch.setattr("core.datasets.storage.sync_disk", counts)
    monkeypatch.setattr("core.datasets.projects.contents.sync_disk", counts)
    scripts.arrive(a="a", b="b", c="c")
    deck.run(LIST, KEEP, {"use": "write_project", "project": "words"})
    assert synced == [(0, 0), (3, 0), (3, 0)]


def test_what_a_block_of_items_writes_is_private(deck, scripts):
    scripts.arrive(a="a")
    deck.run(LIST, scripts.add("work", 'umask > mask; cp "$1" "$2"'))
    assert (deck.folder / "work/mask").read_text() == "0077\n"


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_an_item_that_takes_too_long_is_one_reject(deck, scripts):
    scripts.arrive(a="a")
    run = deck.run(LIST, scripts.add("slow", "sleep 600") | {"item_timeout": "0.1s"})
    assert "was ended after 0.1s" in deck.rejected(run, "slow")[0]["reason"]


def test_a_dry_run_starts_no_block(deck, scripts):
    scripts.arrive(a="a")
    run = deck.run(LIST, scripts.add("upper", UPPER), KEEP, dry=True)
    assert (len(deck.rows(run, "upper")), scripts.calls("upper")) == (1, [])


def test_a_run_reports_the_dataset_and_its_checklist(deck, scripts):
    scripts.arrive(a="1", b="0")
    check = scripts.add("check", marking(ei_check='$(cat "$1")', ei_check_size=1)) | FROM_RAW
    deck.run(LIST, {"use": "write_dataset", "dataset": "raw"}, check)

    scripts.arrive(c="1", d="0", e="1")
    report = run_report(step.notes for step in deck.run().steps)

    assert (report.dataset.before, report.dataset.after) == (CheckTally(2, 1, 1), CheckTally(5, 3, 2))
    assert (report.fresh, report.dataset.rules) == (CheckTally(3, 2, 1), {"size": RuleTally(5, 0)})
    assert run_report(step.notes for step in deck.run().steps).fresh == CheckTally()


def test_marks_never_set_off_their_own_block_but_do_reach_later_ones(deck, scripts):
    add_items(deck.workspace, "raw", [deck.write("a", "a")])
    lenient = scripts.add("lenient", marking(ei_check=1, by="$$")) | FROM_RAW
    strict = scripts.add("strict", marking(ei_check=0)) | FROM_RAW
    deck.run(lenient, strict)
    deck.run()
    assert (scripts.calls("lenient"), scripts.calls("strict")) == (["a"], ["a"])

    scripts.add("lenient", marking(ei_check=1))
    deck.run()
    deck.run()
    assert (scripts.calls("lenient"), scripts.calls("strict")) == (["a"], ["a"])
    assert get_dataset(deck.workspace, "raw").failed == 1


def test_any_table_with_paths_feeds_a_block_and_its_columns_can_be_filtered_on(deck, scripts):
    scripts.arrive(a="a", b="b")
    rows = [{"path": f"incoming/{name}", "age": age} for name, age in [("a", 9), ("b", 41), ("gone", 50)]]

    run = deck.run(
        {"use": "rows", "rows": rows}, scripts.add("upper", UPPER) | {"filter": "metadata->age > 10"}, KEEP
    )

    assert (contents(deck), run.rejected) == ({"incoming/b": ["B"]}, 1)


def test_a_misspelt_dataset_is_a_failure_and_not_an_empty_run(deck, scripts):
    step = scripts.add("upper", UPPER) | FROM_RAW
    assert "no dataset raw" in deck.run(step, status="failed").error


def test_a_block_that_changes_its_input_harms_no_dataset(deck, scripts):
    scripts.arrive(a="first")
    deck.run(LIST, {"use": "write_dataset", "dataset": "raw"}, name="load")
    spoil = scripts.add("spoil", 'echo spoilt > "$1"; mv "$1" "$2"')
    assert deck.run(spoil | {"filter": "dataset = 'raw'"}).rejected == 0
    deck.run({"use": "read_dataset", "dataset": "raw"}, {"use": "write_project", "project": "p"}, name="use")
    assert [sample["content"] for sample in scripts.exported("p")] == [b"first"]


def test_a_block_gets_a_copy_of_an_original_with_its_name_and_date(deck, scripts):
    original = deck.write("incoming/device/a", "first")
    os.utime(original, (1000, 1000))
    spoil = scripts.add("spoil", 'echo "${1##*/device/}" $(date -r "$1" +%s) > "$1"; mv "$1" "$2"')

    deck.run(LIST | {"path": "incoming/*/*"}, spoil, KEEP)

    assert (original.read_text(), contents(deck)) == ("first", {"device/a": ["a 1000\n"]})


def kept(deck, what):
    return len(list(deck.workspace.home.glob(f"blocks/*/*/{what}/*")))


def test_old_output_expires_and_is_made_again_for_an_edited_block(deck, scripts, clock):
    scripts.arrive(a="a")
    copies = [scripts.add(name, 'cp "$1" "$2"') for name in ("first", "second")]
    deck.run(LIST, *copies, scripts.add("last", UPPER), KEEP)

    clock.advance("31d")
    deck.run()
    assert (kept(deck, "output"), kept(deck, "logs"), contents(deck)) == (0, 0, {"a": ["A"]})
    assert scripts.calls("first") == ["a"]

    scripts.add("last", 'cat "$1" "$1" > "$2/twice.txt"')
    deck.run()
    assert (contents(deck), scripts.calls("first")) == ({"a": ["aa"]}, ["a"])
    assert (deck.run().changed, scripts.calls("first")) == (0, [])


def test_output_past_the_size_limit_stays_while_a_later_step_needs_it(deck, scripts):
    set_setting(deck.workspace, "retention.size", "1B")
    scripts.arrive(a="a", b="bad")
    deck.run(LIST, scripts.add("copy", 'cp "$1" "$2"'), scripts.add("upper", UPPER), KEEP)

    assert deck.run().rejected == 1
    assert [path.name for path in deck.workspace.home.glob("blocks/*/*/output/*/*")] == ["b"]

    scripts.add("upper", 'cp "$1" "$2"')
    deck.run()
    assert contents(deck) == {"a": ["a"], "b": ["bad"]}


def test_the_output_of_a_removed_step_expires(deck, scripts):
    scripts.arrive(a="a")
    deck.run(LIST, scripts.add("copy", 'cp "$1" "$2"'), scripts.add("upper", UPPER))
    for folder in deck.workspace.home.glob("blocks/*/*/output"):
        os.utime(folder, (0, 0))
    deck.apply(LIST, {"use": "block", "id": "copy", "block": "copy"})

    prune(deck.workspace)

    assert [path.name for path in deck.workspace.home.glob("blocks/*/*/output/*/*")] == ["a"]


def test_a_link_to_the_input_is_output_like_any_other(deck, scripts):
    scripts.arrive(a="first")
    steps = [scripts.add("copy", 'cp "$1" "$2"'), scripts.add("link", 'ln -s "$1" "$2"')]
    deck.run(LIST, *steps, {"use": "write_project", "project": "p"})
    assert [sample["content"] for sample in scripts.exported("p")] == [b"first"]
