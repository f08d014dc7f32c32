from datetime import timedelta

import pytest

from core.errors import Conflict, NotFound, RequestError
from core.operations import pipelines
from core.operations.authoring import editing
from core.operations.monitoring.details import get_pipeline
from core.operations.running import runs
from core.operations.running.state import show_state, undo_state
from core.pipelines.files import write_yaml
from core.service.jobs import claim
from tests.support.loading import ONE_ROW, READ, WRITE, add_readings, loaded  # noqa: F401
from tests.support.runs import present

PARENT = {"name": "parent", "steps": [ONE_ROW, {"use": "pipeline", "pipeline": "child"}]}
CHILD = {"name": "child", "steps": [{"use": "compute", "columns": {"twice": "n * 2"}}]}


def test_one_bad_pipeline_saves_none_and_is_located(deck, workspace):
    good = deck.write("good.yaml", "name: good\nsteps: [{use: rows, rows: [{n: 1}]}]\n")
    bad = deck.write("bad.yaml", "name: bad\nevry: 1h\nsteps: [{use: rows, rows: [{n: 1}]}]\n")

    with pytest.raises(RequestError, match=r"bad\.yaml:2: evry: unknown key\. Did you mean every"):
        editing.apply_files(workspace, [good, bad])
    with pytest.raises(RequestError, match="also called good"):
        editing.apply_files(workspace, [good, good])

    assert pipelines.pipeline_names(workspace) == []


def test_an_export_applies_as_no_change_from_any_folder(deck, workspace, loaded):
    copy = deck.write("elsewhere/copy.yaml", write_yaml(pipelines.export_pipeline(workspace, "test")))
    (saved,), _ = editing.apply_files(workspace, [copy])
    assert (saved.effect, saved.version, saved.notes) == ("unchanged", 1, ())


def test_only_a_new_schedule_moves_the_next_run(deck, workspace, clock):
    began = clock.now()
    deck.apply(ONE_ROW, every="1h")
    clock.advance("10m")

    deck.apply(ONE_ROW, every="60m", description="Only words.")
    assert get_pipeline(workspace, "test").next_run == began + timedelta(hours=1)
    deck.apply(ONE_ROW, every="15m")
    assert get_pipeline(workspace, "test").next_run == began + timedelta(minutes=25)


def test_saving_over_a_newer_edit_is_a_conflict(deck, workspace):
    deck.apply(ONE_ROW)
    opened = pipelines.export_pipeline(workspace, "test")
    editing.edit_pipeline(workspace, "test", opened | {"every": "2h"}, 1)

    with pytest.raises(Conflict, match="version 2"):
        editing.edit_pipeline(workspace, "test", opened | {"every": "3h"}, 1)
    with pytest.raises(Conflict, match="already"):
        editing.create_pipeline(workspace, opened)

    assert get_pipeline(workspace, "test").schedule == "2h"


def test_another_source_starts_afresh_and_says_so(deck, workspace, loaded):
    before = show_state(workspace, "test")

    saved = deck.apply(READ | {"path": "other/*.csv"}, WRITE)

    assert "starts afresh" in saved.notes[0]
    assert show_state(workspace, "test").positions == []
    undo_state(workspace, "test")
    assert show_state(workspace, "test") == before


@pytest.mark.parametrize(
    ("steps", "note"),
    [
        ([READ | {"id": "read_files", "path": "moved/*.csv"}, WRITE], "keeps its positions, because"),
        ([READ | {"timezone": "Europe/Paris"}, WRITE], "with other settings"),
        ([READ, WRITE, WRITE | {"table": "more"}], "write_sql_2 is a new target"),
        ([READ, WRITE | {"table": "other"}], "write_sql is a new target"),
        ([READ, {"use": "filter", "where": "true"}, WRITE], "through an older version"),
    ],
)
def test_an_edit_says_what_it_means_for_the_state(deck, workspace, loaded, steps, note):
    before = show_state(workspace, "test")
    foreseen = editing.review_draft(workspace, "test", {"name": "test", "steps": steps})

    saved = deck.apply(*steps)

    assert saved.notes == foreseen
    assert note in [*foreseen, *(offer.message for offer in saved.offers)][0]
    assert show_state(workspace, "test") == before


def test_a_file_applied_from_another_folder_says_that_its_paths_have_moved(deck, loaded):
    (note,) = deck.apply(READ, WRITE, folder=str(deck.folder / "elsewhere")).notes
    assert "Relative paths now start at" in note


def test_a_restored_version_does_not_inherit_another_sources_positions(deck, workspace, loaded):
    add_readings(deck, "Z,2026-06-15 11:00,9", file="other/z.csv")
    deck.run(READ | {"path": "other/*.csv"}, WRITE, every="2h")
    pipelines.rename_pipeline(workspace, "test", "renamed")

    restored = editing.restore_version(workspace, "renamed", 1)

    assert (restored.name, restored.version) == ("renamed", 4)
    assert get_pipeline(workspace, "renamed").schedule == "1h"
    assert show_state(workspace, "renamed").positions == []
    changes = [version.changes for version in pipelines.list_versions(workspace, "renamed")]
    assert changes == [("every", "step read_files"), ("name",), ("every", "step read_files"), ()]
    with pytest.raises(NotFound):
        editing.restore_version(workspace, "renamed", 5)


def test_a_rename_keeps_state_and_history(deck, workspace, loaded):
    pipelines.rename_pipeline(workspace, "test", " Süd / [dam] ")

    assert deck.run(name="Süd / [dam]").steps[0].rows_out == 0
    assert len(runs.list_runs(workspace, "Süd / [dam]")) == 2
    with pytest.raises(RequestError, match="one line"):
        pipelines.rename_pipeline(workspace, "Süd / [dam]", "two\nlines")


def test_a_parent_follows_its_childs_rename_and_holds_back_its_deletion(deck, workspace):
    editing.apply_documents(workspace, [PARENT, CHILD])
    pipelines.rename_pipeline(workspace, "child", "doubler")

    assert deck.rows(deck.run(name="parent")) == [{"n": 1, "twice": 2}]
    with pytest.raises(Conflict, match="run by parent"):
        pipelines.delete_pipeline(workspace, "doubler")


def test_pipelines_applied_together_cannot_run_each_other(workspace):
    looping = CHILD | {"steps": [{"use": "pipeline", "pipeline": "parent"}]}
    with pytest.raises(RequestError, match="cycle"):
        editing.apply_documents(workspace, [PARENT, looping])


def test_deleting_waits_for_the_run_and_leaves_only_the_target(deck, workspace, loaded):
    with present(workspace) as node:
        claim(workspace, runs.start_run(workspace, "test").id, node)
        with pytest.raises(Conflict, match="is running"):
            pipelines.delete_pipeline(workspace, "test")

    pipelines.delete_pipeline(workspace, "test")

    assert not workspace.run_folder(loaded.id).exists()
    assert runs.list_runs(workspace) == []
    assert deck.sql("select count(*) from readings") == [(3,)]
    assert deck.apply(READ, WRITE).id != loaded.pipeline_id
