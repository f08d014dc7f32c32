"""Finds a field that a whole page of a list lacks, as when a redesign has reached only some pages."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from core.engine.context import StepRun
from core.engine.state import Kind

_ACCEPTED = "/fields with gaps"
_FEWEST_ITEMS = 5
_USUAL_SHARE = 0.9


class FieldGaps:
    def __init__(self, run: StepRun, fields: Collection[str]) -> None:
        self._state, self._fields = run.state, fields
        self._items, self._matches = Counter[str](), Counter[str]()
        """By field, on the pages that are no gap of it."""
        self._first_gap: dict[str, str] = {}

    def add(self, url: str, records: Sequence[Mapping[str, Any]]) -> None:
        for field in self._fields:
            matches = sum(record[field] is not None for record in records)
            if matches or len(records) < _FEWEST_ITEMS:
                self._items[field] += len(records)
                self._matches[field] += matches
            else:
                self._first_gap.setdefault(field, url)

    def new(self) -> dict[str, str]:
        """A page for each field that has never had a gap, and that nearly all other items have.

        A first run has none, since a shop may well list what is sold out last, with no price.
        """
        accepted = self._state[Kind.USUAL].get(_ACCEPTED, self._fields)
        return {
            field: url
            for field, url in self._first_gap.items()
            if field not in accepted and self._matches[field] >= _USUAL_SHARE * self._items[field]
        }

    def remember(self) -> None:
        if self._items:
            usual = self._state[Kind.USUAL]
            usual[_ACCEPTED] = sorted({*usual.get(_ACCEPTED, ()), *self._first_gap})
