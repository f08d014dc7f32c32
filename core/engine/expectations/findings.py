"""Finds where the steps before a sink have given too little, by their `expect` or by what is usual."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from core.engine.assignment import Node
from core.engine.expect import EVERY_COLUMN, Expect, Limit
from core.engine.expectations.usual import Usual, UsualCount
from core.errors import PipedeckError
from core.tables.census import FEWEST_MISSED, Census
from core.tables.table import match_column
from core.words import counted, listed


@dataclass(frozen=True)
class Shortfall:
    step: str
    message: str
    column: str | None = None
    """None if rows are missing."""
    is_learned: bool = True


@dataclass(frozen=True)
class JudgedOutput:
    """A step's output in one pass, or the table that the step reads by itself."""

    node: Node
    census: Census
    usual: Usual
    fewest_missed: int = FEWEST_MISSED
    is_reference: bool = False
    needs_a_row: bool = False
    """Whether it is missed when it comes with no rows, however few it usually has."""

    @property
    def fewest_rows_missed(self) -> int:
        return 1 if self.needs_a_row else self.fewest_missed

    @property
    def name(self) -> str:
        return f"the table of {self.node.id}" if self.is_reference else self.node.id


def refusal(message: str, step: str, pipeline: str, command: str = "run") -> PipedeckError:
    return PipedeckError(f"{message}, so what is stored was kept.", how_to_accept(step, pipeline, command))


def how_to_accept(step: str, pipeline: str, command: str = "run") -> str:
    return (
        f"If that is right, use `pipedeck {command} {shlex.quote(pipeline)} --accept`, or A in the console. "
        f"`expect` on {step} sets other limits."
    )


def limit_for(column: str, expect: Expect) -> Limit | None:
    return expect.filled.get(match_column(column, list(expect.filled)) or EVERY_COLUMN)


def below_limits(subject: JudgedOutput) -> Iterator[Shortfall]:
    node, census, expect = subject.node, subject.census, subject.node.step.expect
    if limit := expect.rows:
        usual = subject.usual.rows.usual
        if census.rows < max(limit.count, round(limit.share * usual, 6)):
            wanted = f"{limit} of the usual {usual:,.0f}" if limit.share else f"{limit.count:,}"
            message = f"{node.id} gave {counted(census.rows, 'row')}, expected at least {wanted}"
            yield Shortfall(node.id, message, is_learned=False)
    for name, limit in expect.filled.items():
        if limit.is_off or not census.rows:
            continue
        columns = list(census.filled)
        if name != EVERY_COLUMN and not match_column(name, columns):
            message = f"{node.id} gave no column {name}, only {listed(columns, 12)}"
            yield Shortfall(node.id, message, name, is_learned=False)
        for column in (column for column in columns if limit_for(column, expect) is limit):
            if census.filled[column] < max(limit.count, round(limit.share * census.rows, 6)):
                message = f"{_filled(subject, column)}, expected at least {limit}"
                yield Shortfall(node.id, message, column, is_learned=False)


def collapses(subjects: Sequence[JudgedOutput], sink: Node, now: int) -> Iterator[Shortfall]:
    """In the graph's order, so the first is where it began.

    A step's own limit takes the place of the learned one, and the steps after it may shrink along with it.
    The sink's limits stand for all steps.
    """
    allowed: dict[str, float] = {}
    """By step: the share of its usual rows that a limit of the user's has let through."""
    exempt: dict[str, set[str]] = {}
    """By step: the columns that have such a limit, there or before."""
    for subject in subjects:
        node, census, usual, expect = subject.node, subject.census, subject.usual, subject.node.step.expect
        wires = () if subject.is_reference else node.wires
        share = min((allowed.get(wire, 1) for wire in wires), default=1)
        if expect.rows or sink.step.expect.rows or node.traits.gives_leftovers:
            share = min(census.rows / usual.rows.usual, 1) if usual.rows.usual else 1
        elif usual.rows.is_collapse(census.rows, share, now, subject.fewest_rows_missed):
            rows = counted(census.rows, "row")
            yield Shortfall(node.id, f"{subject.name} gave {rows}, usually {usual.rows.usual:,.0f}")
        names = {*expect.filled, *sink.step.expect.filled, *node.traits.optional_columns}
        if node.traits.gives_leftovers:
            names.add(EVERY_COLUMN)
        names.update(name for wire in wires for name in exempt.get(wire, ()))
        allowed[node.id], exempt[node.id] = share, set(names)
        for column, level in _emptied_columns(subject, now):
            if EVERY_COLUMN in names or match_column(column, list(names)):
                exempt[node.id].add(EVERY_COLUMN)  # Any later column may be worked out from it.
            else:
                yield Shortfall(node.id, f"{_filled(subject, column)}, usually in {level.usual:.0%}", column)


def _emptied_columns(subject: JudgedOutput, now: int) -> Iterator[tuple[str, UsualCount]]:
    census = subject.census
    for column, level in subject.usual.full_columns.items():
        # Only a source is held to its columns. Those of a pivot come and go with its data.
        is_due = column in census.filled or not subject.node.inputs
        if is_due and level.is_collapse(census.filled[column], census.rows, now, subject.fewest_missed):
            yield column, level


def _filled(subject: JudgedOutput, column: str) -> str:
    census = subject.census
    return f"{subject.name} filled {column} in {census.filled[column]:,} of {counted(census.rows, 'row')}"
