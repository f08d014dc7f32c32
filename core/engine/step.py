"""What a step is: a model of its settings, and the work that it does with them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated

from pydantic import Field

from core.engine.context import StepRun
from core.engine.settings import Names as Names
from core.engine.settings import Settings as Settings
from core.engine.settings import StepSettings
from core.engine.traits import Input, Needs
from core.roles import Role
from core.tables.counts import Counts
from core.tables.spool import Spool
from core.tables.table import Table


class Stage:
    """A step at work in one run."""

    def receive(self, table: Table) -> Iterable[Table]:
        """Take rows as they arrive, and give what becomes of them."""
        return (table,)

    def finish(self, held: Mapping[str, Spool]) -> Iterable[Table]:
        """Give the rest, once all input is in. `held` has the rows of the inputs that are needed at once."""
        return ()

    def close(self) -> None:
        """Let go of what was opened, however the run ended."""


class Step(StepSettings):
    def start(self, run: StepRun) -> Stage:
        raise NotImplementedError


class Checkpoint:
    """A source yields one to have its state saved, though it has no rows to give."""


class Source(Step):
    def read(self, run: StepRun) -> Iterator[Table | Checkpoint]:
        """Give tables of at most `ROUND_ROWS` rows. The engine joins small ones, and reads ahead in a thread.

        Change state before yielding the table that it covers: the two are saved together.
        With nothing new, yield an empty table if the columns are known, so that a join can name them.
        """
        raise NotImplementedError

    def retry(self, rejects: Table, run: StepRun) -> Iterator[Table]:
        """Read the rows that this source once rejected again, with today's settings."""
        run.rejects.add(rejects, "this source cannot read a stored row again")
        return iter(())


class Follower(Step):
    """A step that reads one table."""

    input: Annotated[str | None, Role.INPUT] = Field(
        None, description="The step to read; by default the one before."
    )

    def wires(self, previous: str | None) -> list[Input]:
        step = self.input or previous
        return [self.wire(step)] if step else []

    def wire(self, step: str) -> Input:
        """What this step needs of the one that it reads."""
        return Input(step)


class Expansion(Follower):
    """Works on each table by itself, and may give many for one. To keep something between them, use a Stage."""

    def expand(self, table: Table, run: StepRun) -> Iterable[Table]:
        raise NotImplementedError

    def start(self, run: StepRun) -> Stage:
        return _Expanding(self, run)


class Transform(Expansion):
    """Gives one table for each that it gets."""

    def apply(self, table: Table, run: StepRun) -> Table:
        raise NotImplementedError

    def expand(self, table: Table, run: StepRun) -> Iterable[Table]:
        return (self.apply(table, run),)


class Gather(Step):
    """Gets its inputs at once, as spools."""

    def combine(self, inputs: list[Spool], run: StepRun) -> Iterable[Table]:
        raise NotImplementedError

    def start(self, run: StepRun) -> Stage:
        return _Combining(self, run)


class GatherOne(Gather, Follower):
    """Gets its one input at once."""

    def wire(self, step: str) -> Input:
        return Input(step, Needs.ALL_ROWS)


class Writer:
    """A target at work in one run."""

    publishes_at_finish = False
    """Whether rows are safe only after `finish`, as in a replacement."""

    def write(self, table: Table) -> Counts:
        """Deliver at least one row. Unless it publishes at the finish, they are safe when this returns."""
        raise NotImplementedError

    def finish(self) -> Counts:
        """Publish, once every step has succeeded. Gives the counts that `write` could not know."""
        return Counts()

    def abort(self) -> None:
        """Drop what is not published. Also called when `write` or `finish` has failed."""


class Target(Follower):
    """Delivers rows, and passes its input on. A dry run never opens it."""

    def open(self, run: StepRun) -> Writer:
        raise NotImplementedError


class _Expanding(Stage):
    def __init__(self, step: Expansion, run: StepRun) -> None:
        self._step, self._run = step, run

    def receive(self, table: Table) -> Iterable[Table]:
        return self._step.expand(table, self._run)


class _Combining(Stage):
    def __init__(self, step: Gather, run: StepRun) -> None:
        self._step, self._run = step, run

    def finish(self, held: Mapping[str, Spool]) -> Iterable[Table]:
        inputs = list(held.values())
        return self._step.combine(inputs, self._run) if any(spool.columns for spool in inputs) else ()
