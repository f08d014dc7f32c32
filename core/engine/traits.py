"""What a step declares about itself. No other code knows a step by its class, name or settings."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from enum import Enum, auto
from typing import NamedTuple

from core.engine.records.links import Link


class Repeat(Enum):
    """What becomes of a row that a target, or a step that acts, is given a second time."""

    DOUBLES = auto()
    """It may arrive twice."""
    MERGES = auto()
    """It takes its own place, as in an upsert."""
    SKIPPED = auto()
    """pipedeck remembers that it was sent."""


class KeyRule(Enum):
    KEEPS = auto()
    """The output may have a key if the input does."""
    MAKES = auto()
    DROPS = auto()
    NEEDS = auto()
    """The step fails on an input with no key."""


class Reads(Enum):
    """Which rows a source gives in a regular run."""

    ALL = auto()
    NEW = auto()
    EITHER = auto()
    """The new rows, unless a later step needs all of them."""


class Platform(NamedTuple):
    """Digests that identify where a target creates destinations. They are kept while either stays the same."""

    request: str
    """Of the request that creates a destination."""
    place: str
    """Of the server and the address that receive the readings."""


class HistoryRule(NamedTuple):
    """How a source's rows are kept."""

    key: tuple[str, ...] = ()
    """In place of the key that its tables have."""
    keep: timedelta | None = None
    drop: tuple[str, ...] = ()
    incidental: tuple[str, ...] = ()
    """Columns that say where a row was found, and not what it is."""
    names_series: bool = False
    """Whether the user has said what tells loggers apart. If not, two files may be from two loggers."""


@dataclass(frozen=True)
class Traits:
    """All that the rest of pipedeck may know of a configured step. Each default is the cautious one."""

    address: str = ""
    """What the step reads or writes. It identifies a step that has no id when a file is applied again."""
    key: KeyRule = KeyRule.KEEPS

    reads: Reads = Reads.EITHER
    history: HistoryRule | None = field(default_factory=HistoryRule)
    """None for a source whose rows are of no use later, as they stand for files."""
    has_time: bool = False
    """Whether a source's rows are known to be readings. A join takes any other source for a table."""
    drops_old_rows: bool = False
    """Whether a source may stop showing rows that still hold, as an API of the last hours does."""
    is_purged: bool = False
    """Whether a source's oldest rows go to make room, and not because they were wrong."""
    may_overlap: bool = False
    """Whether one reading of a source may give a row twice, as two exports of one logger do."""
    dating: str = ""
    """Stands for the settings that give a source's readings their time and series."""
    gives_future: bool = False
    """Whether the user has said how far ahead a source's rows may be dated."""
    has_window: bool = False
    """Whether a source can be asked for a stretch of time, for a resync or a backfill."""
    is_sample: bool = False
    """Whether a parent pipeline's rows take the place of this source's."""
    selects_from: Callable[[str], bool] = field(default=lambda dataset: False)
    """Whether the step takes items from the dataset with this name."""
    keeps_items_in: str = ""
    """The dataset that a target feeds."""
    keeps_samples_in: str = ""
    """The project that a target feeds."""

    is_costly: bool = False
    """Whether the step asks a server or runs a program for each row."""
    asks_once_a_run: bool = False
    """Whether a costly step passes over a row that names an address that it has already asked in this run."""
    on_repeat: Repeat = Repeat.DOUBLES
    """For a target or a costly step."""
    in_workspace: bool = False
    """Whether its results lie in the workspace, so that a restore takes them back."""
    part_of: str = ""
    """The path of a file that a target shares with others. They finish together, or none does."""
    platform: Platform | None = None
    takes_corrections: bool = False
    """Whether a target's row takes the place of the one with its key."""
    writes: tuple[str, ...] | None = None
    """The columns whose values a target passes on. None is all of them."""
    own_key: tuple[str, ...] = ()
    relies_on_key: bool = False
    """Whether a target would lose one of two rows that have the table's key."""
    can_delete: bool = False
    may_be_empty: bool = False
    """Whether the user has said that no rows is a true result for this target."""

    gives_leftovers: bool = False
    """Whether the step gives the rows that something is wrong with, so that fewer of them is no fault."""
    judges_at_end: bool = False
    """Whether the step may find, once it has given all of its rows, that they are wrong."""
    sifts: bool = False
    """Whether setting some rows aside is the step's job. Any other step's reject is a fault."""
    has_item_logs: bool = False
    """Whether the step keeps a log for each item that it works on."""
    has_dictionary: bool = False
    """Whether its unmatched rows can be added to a dictionary. The step is then `Translating`."""
    has_reference: bool = False
    """Whether the step reads a table by itself, with `read_reference`."""
    optional_columns: tuple[str, ...] = ()
    """Those that the user has said may be empty."""
    tells_time: bool = False
    """Whether its result depends on when a row was first read."""
    follow_clock: Callable[[set[str]], set[str]] | None = field(default=None, compare=False)
    """Gives the output's columns that come from `now()`, given those of the input. The names are folded."""

    takes_loose_ends: bool = False
    """Whether the step also reads each earlier step that no other reads."""
    waits_for_all: bool = False
    """Whether the step starts only when every step before it has finished."""
    child: str = ""
    """The pipeline whose steps run in this step's place."""


class Needs(Enum):
    """How much of an input a step must see when some of its rows are new or changed."""

    CHANGED_ROWS = auto()
    """Those rows, one round at a time."""
    CHANGED_ROWS_AT_ONCE = auto()
    MATCHES = auto()
    """The rows that agree in `columns` with a changed row of another input."""
    PERIODS = auto()
    """The rows of each period, `span` long, that holds a changed row."""
    KEYS = auto()
    """The rows that agree with a changed row in `columns`."""
    NEIGHBOURS = auto()
    """The rows around a changed one in time. The step, a `LooksAround`, says how far that is."""
    ALL_ROWS = auto()
    """Every row, at once."""
    PRESENT_ROWS = auto()
    """Every row that the source holds now, one round at a time, as a replacement does."""


@dataclass(frozen=True)
class Input:
    step: str
    needs: Needs = Needs.CHANGED_ROWS
    uses: tuple[str, ...] | None = None
    """The only columns that the step looks at, so that no others are held for it."""
    link: Link = field(default_factory=Link)
    """How a trace gets from an output row to its rows in this input."""
    columns: tuple[str, ...] = ()
    minds_units: bool = False
    """Whether any units of `uses` are held for it too, with the columns that say whose they are."""
    is_total: bool = False
    """Whether the step counts or sums all the rows of each group."""
    is_by_time: bool = False
    """Whether the step also goes by the table's time, `span` to either side."""
    span: timedelta = timedelta()
    wait: timedelta = timedelta()
    """How long the step holds a result back from a target that cannot take corrections."""
    time_as: str = ""
    """The name in the output of the table's time, if that comes through unchanged under a name of the step's."""
    is_independent: bool = False
    """Whether what a row gives depends on no other row of this input."""
    carries: Callable[[str], str | None] = field(default=lambda column: None)
    """The name in the output of a column whose values come through unchanged. None for any other."""
    follows: Callable[[set[str]], set[str]] = field(default=set, compare=False)
    """Gives the output's columns whose values come from these of the input. The names are folded."""

    @property
    def needs_old_rows(self) -> bool:
        return self.needs not in (Needs.CHANGED_ROWS, Needs.CHANGED_ROWS_AT_ONCE)

    @property
    def is_held(self) -> bool:
        """Whether the rows wait for `Stage.finish`, in place of going to `Stage.receive`."""
        return self.needs not in (Needs.CHANGED_ROWS, Needs.PRESENT_ROWS)


def unchanged(*but: str) -> Callable[[str], str | None]:
    """For `Input.carries`: every column keeps its name and its values, but for these."""
    changed = {name.strip().casefold() for name in but}
    return lambda column: None if column.strip().casefold() in changed else column
