"""What a step is: a model of its settings, and the work that it does with them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated

import pyarrow as pa
from pydantic import Field

from core.engine.context import StepRun
from core.engine.settings import Columns, StepSettings
from core.engine.settings import Names as Names
from core.engine.supply import Stock
from core.engine.traits import Input, Needs, unchanged
from core.history.provenance import Provenance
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
    def read_reference(self, run: StepRun) -> Table:
        """The table that the step reads by itself, with a key. It is then `run.reference`.

        The engine compares it with its last version, and has a change spread to old rows.
        """
        raise NotImplementedError

    def start(self, run: StepRun) -> Stage:
        raise NotImplementedError


@dataclass(frozen=True)
class Checkpoint:
    """A source yields one to have its state saved, though it has no rows to give."""

    ended: Sequence[Provenance] = ()
    """The files that it has read again to their ends."""


class Source(Step):
    def read(self, run: StepRun) -> Iterator[Table | Checkpoint]:
        """Give tables of at most `ROUND_ROWS` rows. The engine joins small ones, and reads ahead in a thread.

        Change state before yielding the table that it covers: the two are saved together.
        With nothing new, yield an empty table if the columns are known, so that a join can name them.
        """
        raise NotImplementedError

    def reread(self, run: StepRun) -> Iterator[Table | Checkpoint] | None:
        """Give again what lies behind the positions, and move none. With None, it is read as in a first run."""
        return None

    def retry(self, rejects: Table, run: StepRun) -> Iterator[Table]:
        """Read the rows that this source once rejected again, with today's settings."""
        run.rejects.add(rejects, "this source cannot read a stored row again")
        return iter(())


class Stocked:
    """A source or a costly step that remembers all that it has given."""

    def stock(self, run: StepRun, renewed: Collection[int]) -> Stock | None:
        """None if it cannot say. The files of the rows with the `renewed` origins are to be made again."""
        raise NotImplementedError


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


class Holding(Enum):
    """What a target has of the rows that were written to it."""

    AS_WRITTEN = auto()
    LOST_ROWS = auto()
    NO_TABLE = auto()
    NO_FILE = auto()
    """It may have been picked up, so it is not filled again unasked."""
    ELSEWHERE = auto()
    """The step writes to another address now."""


class Writer:
    """A target at work in one run."""

    publishes_at_finish = False
    """Whether rows are safe only after `finish`, as in a replacement."""
    withdraws = False
    """Whether it takes out, by itself, what the steps no longer give."""
    attempt = ""
    """Stays the same until the target's place moves. After a failure, the same rows come again under it."""
    orphans: pa.Table | None = None
    """Keys that the steps had ceased to give. The user may have deleted their rows in the target since."""

    def holds(self, last_key: pa.Table | None) -> Holding:
        """Asked at the start of each run after the first that wrote."""
        return Holding.AS_WRITTEN

    def differing(self, table: Table) -> Table | None:
        """The rows whose key it holds with other values. None if it cannot be read."""
        return None

    def write_again(self, table: Table) -> Counts:
        """Deliver rows that it may have had. One that appends must pass over the keys that it holds."""
        return self.write(table)

    def delete(self, keys: pa.Table) -> int:
        """Delete the rows with these keys, if `Traits.can_delete`, and give their number."""
        return 0

    def write(self, table: Table) -> Counts:
        """Deliver at least one row. Unless it publishes at the finish, they are safe when this returns."""
        raise NotImplementedError

    def finish(self) -> Counts:
        """Publish, once every step has succeeded. Gives the counts that `write` could not know."""
        return Counts()

    def abort(self) -> None:
        """Drop what is not published. Also called when `write` or `finish` has failed."""


class Target(Follower):
    """Delivers rows, and passes its input on. A dry run never opens it, and only rehearses."""

    allow_secrets: Columns = Field(
        [], description="Columns to write though they hold a secret's value. Any other fails the run."
    )

    def wire(self, step: str) -> Input:
        return Input(step, carries=unchanged())

    def open(self, run: StepRun) -> Writer:
        raise NotImplementedError

    def rehearse(self, run: StepRun) -> Writer | None:
        """For a dry run: a writer that finds what would go wrong, and changes nothing."""
        return None

    @property
    def takes_partial(self) -> bool:
        """Whether it goes on taking rows after a step above it has failed, for `publish_partial`."""
        return False

    def publish_partial(self, run: StepRun, failures: Mapping[str, str]) -> None:
        """Put the rows that came beside the target, marked with each step's failure."""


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
