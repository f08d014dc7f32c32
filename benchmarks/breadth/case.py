"""A case, and how it is timed. Everything happens in the current folder, which is the case's own."""

import resource
import time
from collections.abc import Callable
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from core.engine.records.recording import recorded
from core.system.garbage import collect_in_batches
from core.workspace import Workspace
from tests.support.deck import Deck


@dataclass(frozen=True)
class Case:
    name: str
    size: int
    prepare: Callable[[int], list[dict]]
    """Writes an input of this size, and gives the pipeline's steps."""
    floor: Callable[[list[dict]], pa.Table | int | None]
    """The same work by hand, given the steps for their addresses. Gives the rows, or how many were new."""
    stored: Callable[[str, list[dict]], object] | None = None
    """What the target called `ours` or `theirs` holds."""
    files_read: int | None = None
    """How many files the source may open."""


@contextmanager
def deck():
    """All cases share a workspace, beside their folders."""
    home = Path.cwd().parent / "home"
    with closing(Workspace.open(home, home / "store.db")) as workspace:
        yield Deck(workspace, Path.cwd())


def own_name() -> str:
    return Path.cwd().name


def run_before(steps: list[dict]) -> list[dict]:
    """Run the case's pipeline once, so that the timed run meets its state and its targets."""
    with deck() as pipelines:
        pipelines.run(*steps, name=own_name(), max_rejects=1)
    return steps


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def time_pipeline(steps: list[dict], clock: Callable[[], float]):
    with deck() as pipelines:
        pipelines.apply(*steps, name=own_name(), max_rejects=1)
        collect_in_batches()  # As a worker does.
        started = clock()
        run = pipelines.run(name=own_name())
        return run, clock() - started


def time_floor(case: Case, steps: list[dict], run, clock: Callable[[], float]) -> float:
    started = clock()
    theirs = case.floor(steps)
    seconds = clock() - started
    assert case.files_read in (None, run.steps[0].notes.get("files_read", 0)), "other files were read"
    if case.stored:
        assert case.stored("ours", steps) == case.stored("theirs", steps), "the targets differ"
    elif isinstance(theirs, int):
        assert run.new == theirs, f"{run.new} new rows, not {theirs}"
    else:
        _compare(run, theirs)
    return seconds


def _compare(run, theirs: pa.Table) -> None:
    """The number of rows, and the values of the first of them."""
    last = run.steps[-1]
    assert last.rows_out == len(theirs), f"{last.rows_out} rows, not {len(theirs)}"
    with deck() as pipelines:
        ours = next(recorded(pipelines.workspace.run_folder(run.id), last.id)).data.slice(0, 1000)
    for name in theirs.column_names:
        assert ours[name] == theirs[name][: len(ours)].cast(ours[name].type), f"{name} differs"
