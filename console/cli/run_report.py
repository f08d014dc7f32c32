"""How a run is shown while it works, and when it has ended."""

import shlex
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle
from typing import TYPE_CHECKING

import typer

from console.cli.output import Styled, badge, faint, print_json, print_table, say
from console.wording import growth, one_line, took
from core.system.signals import interrupted_by_kill
from core.words import counted

if TYPE_CHECKING:
    from core.operations.running.runs import Progress, Run
    from core.workspace import Workspace

_ERASE_LINE = "\r\x1b[K"
_WARNINGS_SHOWN = 10


def follow(
    workspace: "Workspace", wait: "Callable[[Progress | None], Run]", as_json: bool, is_quiet: bool = False
) -> None:
    """Wait for a run and report it; if quiet, only its error. The command fails unless the run succeeds."""
    with interrupted_by_kill(), _progress_line() as progress:
        run = wait(progress)
    if as_json:
        print_json(run)
    elif is_quiet:
        _print_error(run)
    else:
        _print_warnings(workspace, run)
        print_run(run)
    if run.status != "succeeded":
        raise typer.Exit(1)


def print_run(run: "Run") -> None:
    print_table(
        ["STEP", "STATUS", "IN", "OUT", "REJECTED", "TIME"],
        [(s.id, badge(s.status), s.rows_in, s.rows_out, s.rejected, took(s.seconds)) for s in run.steps],
    )
    _print_collections(run)
    kind = run.trigger if run.window or run.trigger == "replay" else "run"
    if run.dry:
        kind = "dry run"
    say(badge(run.status), f"{kind} {run.id} of {run.pipeline} in {took(run.seconds)}: {outcome_of(run)}")
    _print_error(run)
    if run.dry and (with_rows := [step.id for step in run.steps if step.rows_out]):
        say(faint(f"`pipedeck rows {run.id} {with_rows[-1]}` shows the rows."))
    elif run.rejected and not run.dry:
        say(faint(f"`pipedeck rejects show {shlex.quote(run.pipeline or '')}` says why rows were rejected."))


def _print_warnings(workspace: "Workspace", run: "Run") -> None:
    from core.operations.running.runs import run_log

    lines = [line for line in run_log(workspace, run.id)[0] if line.level == "warning"]
    warnings = list(dict.fromkeys(f"{line.step or 'run'}: {line.message}" for line in lines))
    for warning in warnings[:_WARNINGS_SHOWN]:
        say(Styled("Warning:", "yellow", bold=True), one_line(warning), err=True)
    if unshown := warnings[_WARNINGS_SHOWN:]:
        say(faint(f"`pipedeck logs {run.id}` has {len(unshown):,} more."), err=True)


def _print_error(run: "Run") -> None:
    if run.error:
        say(Styled("Error:", "red", bold=True), run.error, err=True)
    if run.hint:
        say(faint(run.hint), err=True)


def _print_collections(run: "Run") -> None:
    report = run.report
    if dataset := report.dataset:
        grown = growth(dataset.before.items, dataset.after.items, dataset.fresh, dataset.withdrawn)
        say(f"Dataset {dataset.name}: {grown}")
        rules = [(rule, tally.passed, tally.failed) for rule, tally in dataset.rules.items()]
        print_table(["CHECKLIST", "PASSED", "FAILED"], rules)
    for project in report.projects:
        grown = growth(project.before, project.after, project.fresh, project.withdrawn, project.duplicates)
        say(f"Project {project.name}: {grown}", faint(f"({project.snapshot})" if project.snapshot else ""))


def outcome_of(run: "Run") -> str:
    parts = ["nothing was written"] if run.dry else [f"{run.new:,} new", f"{run.changed:,} changed"]
    if run.lacks_target and not run.dry:
        parts = [f"{counted(run.new, 'row')}, but no target to write to"]
    if run.unchanged and not run.dry:
        parts.append(f"{run.unchanged:,} unchanged")
    if run.rejected:
        parts.append(f"{run.rejected:,} rejected")
    if run.late_readings is not None and run.status == "succeeded":
        parts.append(f"recovered {counted(run.late_readings, 'late reading')}")
    return ", ".join(parts)


@contextmanager
def _progress_line() -> "Iterator[Progress | None]":
    """One line on the terminal. It has no thread of its own, so that the worker can still be forked."""
    if not sys.stderr.isatty():
        yield None
        return
    spinner = cycle("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

    def show(run: "Run") -> None:
        text = one_line(f"{next(spinner)} {_activity(run)}")[: shutil.get_terminal_size().columns - 1]
        typer.echo(_ERASE_LINE + text, nl=False, err=True)

    try:
        yield show
    finally:
        typer.echo(_ERASE_LINE, nl=False, err=True)


def _activity(run: "Run") -> str:
    working = [step for step in run.steps if step.status == "running"]
    if run.stop_requested or not working:
        return f"run {run.id} is {'stopping' if run.stop_requested else run.status}"
    rows = " → ".join(f"{step.id}: {counted(step.rows_out, 'row')}" for step in working)
    shares = [f"{step.done or 0:,} of {step.total:,}" for step in working if step.total]
    return "  ".join([rows, *shares, *(step.progress for step in working if step.progress)])
