"""What a step is: a model of its settings, and the work that it does with them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from core.durations import Duration
from core.engine.records.links import Link
from core.tables.counts import Counts
from core.tables.spool import Spool
from core.tables.table import Table

if TYPE_CHECKING:
    from core.engine.context import StepRun


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | int) else value


Names = Annotated[list[str], BeforeValidator(_listed, json_schema_input_type=str | list[str])]
"""One name, or a list of them."""


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True)


class Stage:
    """A step at work in one run."""

    def receive(self, table: Table) -> Iterable[Table]:
        """Take rows as they arrive, and give what becomes of them."""
        return (table,)

    def anticipate(self, held: Spool) -> None:
        """Learn that more rows are waiting on one of the step's `held_wires`."""

    def finish(self, held: Mapping[str, Spool]) -> Iterable[Table]:
        """Give the rest, once all input is in. `held` has the rows of the step's `held_wires`."""
        return ()

    def close(self) -> None:
        """Let go of what was opened, however the run ended."""


class Step(Settings):
    use: str = Field(description="The kind of step.")
    id: str = Field("", description="The step's name in this pipeline. State belongs to it.")
    timeout: Duration | None = Field(None, description="The longest that this step may work in one run.")
    after: Names = Field([], description="Steps that must finish before this one starts.")

    def wires(self, previous: str | None) -> list[str]:
        """The ids of the steps that this one reads, given the id of the step listed before it."""
        return []

    def held_wires(self, wires: list[str]) -> list[str]:
        """The wires whose rows wait on disk for `Stage.finish`, in place of going to `Stage.receive`."""
        return []

    def worth_holding(self, table: Table) -> Table:
        """The part of a table that the step will look at, and which therefore has to wait for it."""
        return table

    def whole_wires(self, wires: list[str]) -> list[str]:
        """The wires on which only the new rows would give a wrong result."""
        return []

    def may_give_key(self, gets_key: bool) -> bool:
        """False only if its rows can have no key, given whether its input may have one."""
        return True

    def links(self, wires: list[str]) -> dict[str, Link]:
        """How a trace finds a row's input rows, on the wires where its origin does not say."""
        return {}

    @property
    def runs_after_all_before(self) -> bool:
        return False

    @property
    def address(self) -> str:
        """What the step reads or writes. It identifies a step that has no id when a file is applied again."""
        return ""

    def start(self, run: "StepRun") -> Stage:
        raise NotImplementedError


class Source(Step):
    @property
    def can_read_all(self) -> bool:
        """Whether it can give every row on each run. It must do so when `run.whole` is set."""
        return True

    @property
    def has_window(self) -> bool:
        """Whether it can give the readings of `run.window`, for a resync or a backfill."""
        return False

    @property
    def repeats_old_rows(self) -> bool:
        """Whether a regular run may give rows of any age again, as when a file is mended or copied."""
        return False

    def read(self, run: "StepRun") -> Iterator[Table]:
        """Give tables of at most `ROUND_ROWS` rows. The engine joins small ones, and reads ahead in a thread.

        Change state before yielding the table that it covers: it is saved once that table is delivered.
        With nothing new, yield an empty table if the columns are known, so that a join can name them.
        """
        raise NotImplementedError

    def retry(self, rejects: Table, run: "StepRun") -> Iterator[Table]:
        """Read the rows that this source once rejected again, with today's settings."""
        run.reject(rejects, "this source cannot read a stored row again")
        return iter(())


class Follower(Step):
    """A step that reads one table."""

    input: str | None = Field(None, description="The step to read; by default the one before.")

    def wires(self, previous: str | None) -> list[str]:
        source = self.input or previous
        return [source] if source else []


class Expansion(Follower):
    """Works on each table by itself, and may give many for one. To keep something between them, use a Stage."""

    def may_give_key(self, gets_key: bool) -> bool:
        return gets_key

    def expand(self, table: Table, run: "StepRun") -> Iterable[Table]:
        raise NotImplementedError

    def start(self, run: "StepRun") -> Stage:
        return _Expanding(self, run)


class Transform(Expansion):
    """Gives one table for each that it gets."""

    def apply(self, table: Table, run: "StepRun") -> Table:
        raise NotImplementedError

    def expand(self, table: Table, run: "StepRun") -> Iterable[Table]:
        return (self.apply(table, run),)


class Gather(Step):
    """Needs all of its input before it can give a row."""

    def held_wires(self, wires: list[str]) -> list[str]:
        return wires

    def combine(self, inputs: list[Spool], run: "StepRun") -> Iterable[Table]:
        raise NotImplementedError

    def start(self, run: "StepRun") -> Stage:
        return Combining(self, run)


class Writer:
    """A target at work in one run."""

    publishes_at_finish = False
    """Whether rows are safe only after `finish`, as in a replacement. Positions then wait for that."""

    def write(self, table: Table) -> Counts:
        """Deliver at least one row. Unless it publishes at the finish, they are safe when this returns."""
        raise NotImplementedError

    def finish(self) -> Counts:
        """Publish, once every step has succeeded. Gives the counts that `write` could not know."""
        return Counts()

    def abort(self) -> None:
        """Drop what is not published. Also called when `write` or `finish` has failed."""


class Platform(NamedTuple):
    """A target keeps its destinations while either of these stays the same."""

    request: str
    """Stands for how it creates them."""
    place: str
    """Stands for where it feeds them."""


class Target(Follower):
    """Delivers rows, and passes its input on. A dry run never opens it."""

    @property
    def platform(self) -> Platform | None:
        """Where it creates destinations, if it does."""
        return None

    @property
    def needs_key(self) -> bool:
        """Whether it must fail if its input has no key."""
        return False

    def may_give_key(self, gets_key: bool) -> bool:
        return gets_key

    def open(self, run: "StepRun") -> Writer:
        raise NotImplementedError


class _Expanding(Stage):
    def __init__(self, step: Expansion, run: "StepRun") -> None:
        self._step, self._run = step, run

    def receive(self, table: Table) -> Iterable[Table]:
        return self._step.expand(table, self._run)


class Combining(Stage):
    def __init__(self, step: Gather, run: "StepRun") -> None:
        self._step, self._run = step, run

    def finish(self, held: Mapping[str, Spool]) -> Iterable[Table]:
        inputs = list(held.values())
        return self._step.combine(inputs, self._run) if any(spool.columns for spool in inputs) else ()
