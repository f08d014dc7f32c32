"""Keeps secrets out of targets and out of the names of series. A mask could spoil data, so a person decides."""

from collections.abc import Iterable

from core.engine.context import StepRun
from core.engine.step import Target
from core.errors import PipedeckError
from core.tables.leaks import has_as_number, leaking_columns
from core.tables.table import Table, match_column
from core.words import listed


def require_no_secret(table: Table, run: StepRun) -> None:
    """In what a target would write."""
    written, target = table.columns, run.node.id
    if run.node.traits.writes is not None:
        named = {match_column(name, written) for name in run.node.traits.writes} | set(table.shape.series)
        written = [name for name in written if name in named]
    if found := _leaks(table, written, run, [run.node.step]):
        names = ", ".join(found)
        raise PipedeckError(
            f"The value of a secret stands in {listed(found)}, so these rows were not written.",
            f"Before {target}, put a `select` step with `drop: [{names}]`, or a `compute` that cuts the value "
            f"out. If it is data that may be shown, give {target} `allow_secrets: [{names}]`.",
        )


def require_no_secret_in_series(table: Table, run: StepRun) -> None:
    """A source's series are stored and shown by name, whatever the later steps do."""
    if found := _leaks(table, table.shape.series, run, (node.step for node in run.assignment.nodes)):
        raise PipedeckError(
            f"The value of a secret stands in {listed(found)}, which names the series.",
            "Set `series` to another column. "
            f"If it is data that may be shown, give each target `allow_secrets: [{', '.join(found)}]`.",
        )


def require_no_secret_as_number(table: Table, run: StepRun) -> None:
    """Only text can be masked where rows are kept and shown."""
    if not (scrubber := run.secrets.scrubber).numbers:
        return
    names = _not_allowed(table, table.columns, (node.step for node in run.assignment.nodes))
    if found := [name for name in names if has_as_number(name, table.data[name], scrubber)]:
        raise PipedeckError(
            f"The value of a secret stands in {listed(found)}, as a number.",
            f"Give {run.node.id} `types: {{{found[0]}: text}}`, and leave the column out with a `select` step. "
            f"If it is data that may be shown, give each target `allow_secrets: [{', '.join(found)}]`.",
        )


def _leaks(table: Table, names: Iterable[str], run: StepRun, steps: Iterable[object]) -> list[str]:
    if not (scrubber := run.secrets.scrubber).pattern:
        return []
    return leaking_columns(table.data, _not_allowed(table, names, steps), scrubber)


def _not_allowed(table: Table, names: Iterable[str], steps: Iterable[object]) -> list[str]:
    targets = (step for step in steps if isinstance(step, Target))
    allowed = {match_column(name, table.columns) for step in targets for name in step.allow_secrets}
    return [name for name in names if name not in allowed]
