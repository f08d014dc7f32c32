"""What a step declares about itself. No other code knows a step by its class, name or settings."""

from collections.abc import Callable
from dataclasses import dataclass, field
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


@dataclass(frozen=True)
class Traits:
    """All that the rest of pipedeck may know of a configured step. Each default is the cautious one."""

    address: str = ""
    """What the step reads or writes. It identifies a step that has no id when a file is applied again."""
    key: KeyRule = KeyRule.KEEPS

    reads: Reads = Reads.EITHER
    has_window: bool = False
    """Whether a source can be asked for a stretch of time, for a resync or a backfill."""
    is_sample: bool = False
    """Whether a parent pipeline's rows take the place of this source's."""
    repeats_old_rows: bool = False
    """Whether a regular run may give rows of any age again, as when a file is mended or copied."""
    selects_from: Callable[[str], bool] = field(default=lambda dataset: False)
    """Whether the step takes items from the dataset with this name."""

    is_costly: bool = False
    """Whether the step asks a server or runs a program for each row."""
    on_repeat: Repeat = Repeat.DOUBLES
    """For a target or a costly step."""
    in_workspace: bool = False
    """Whether its results lie in the workspace, so that a restore takes them back."""
    platform: Platform | None = None

    waits_for_all: bool = False
    """Whether the step starts only when every step before it has finished."""
    child: str = ""
    """The pipeline whose steps run in this step's place."""


class Needs(Enum):
    """How much of an input a step must see when some of its rows are new."""

    CHANGED_ROWS = auto()
    """Those rows, one round at a time."""
    CHANGED_ROWS_AT_ONCE = auto()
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

    @property
    def is_held(self) -> bool:
        """Whether the rows wait for `Stage.finish`, in place of going to `Stage.receive`."""
        return self.needs not in (Needs.CHANGED_ROWS, Needs.PRESENT_ROWS)
