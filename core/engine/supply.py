"""For a step that keeps its result equal to all of its input, and so needs more than the rows that have changed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from core.tables.table import Table


@dataclass(frozen=True)
class Stock:
    """All the rows that a feed stands by now, whenever it gave them."""

    tables: Sequence[Table]
    subjects: Sequence[tuple[Any, int | None]] = ()
    """What the rows stand for, with their origins. It also has what the feed knows and leaves out."""
    is_complete: bool = True
    """Whether a row that it lacks is no longer given. The absence of a row from an answer says nothing."""
    may_have_forgotten: bool = False
    """Whether a row can be missing just because its file is gone and the state was cleared."""


class Supply(Protocol):
    """All the input of one target or costly step. It is there once the step is asked to finish."""

    def rows(self) -> list[Table] | None:
        """The feeds' stocks, through today's steps. None if some feed has no stock."""

    def is_complete(self) -> bool:
        """Whether a row that the feeds' stocks lack is no longer given."""

    def stocks(self) -> list[Stock]:
        """Those of every feed above the step, nearest first."""

    def renew(self, origins: Collection[int]) -> None:
        """Have the feeds make the files of these rows again."""

    def require_few_rejects(self) -> None:
        """Raise if so many rows were rejected that nothing should be published."""
