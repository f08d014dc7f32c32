"""What a source remembers of its columns between runs: one entry of its state for each."""

from collections.abc import KeysView, MutableMapping, Sequence
from typing import Any

from core.formats.values.columns import Known, Type

_MOST_HEADERS = 8


class ColumnMemory:
    """An entry is such as {"type": "number", "decimal": ",", "unit": "kPa"}.

    `range` has its least and greatest reading, `sparse` marks a column that some files lack, and `namesakes`
    counts those that share its heading. The time's entry also has the latest `year` of its readings, the
    `headers` of the files that they came from, and the workspace's `zone` if they were read in that.
    """

    def __init__(self, entries: MutableMapping[str, Any]) -> None:
        self._entries = entries

    @property
    def names(self) -> KeysView[str]:
        return self._entries.keys()

    @property
    def headers(self) -> list[list[str]]:
        return next((entry["headers"] for entry in self._entries.values() if "headers" in entry), [])

    def known(self, name: str) -> Known:
        entry = self._entries.get(name, {})
        kind = Type(entry["type"]) if "type" in entry else None
        decimal, order, thousands, span = map(entry.get, ("decimal", "order", "thousands", "range"))
        return Known(kind, decimal, order, thousands, span, has_lists="lists" in entry)

    def unit(self, name: str) -> str | None:
        return self.fact(name, "unit")  # type: ignore[no-any-return]

    def fact(self, name: str, key: str) -> Any:
        return self._entries.get(name, {}).get(key)

    def remember(self, name: str, known: Known) -> None:
        kind = str(known.type) if known.type else None
        lists = known.has_lists or None
        self.note(
            name, type=kind, decimal=known.decimal, order=known.order, thousands=known.thousands, lists=lists
        )

    def note(self, name: str, **facts: Any) -> None:
        entry = self._entries.get(name, {}) | facts
        self._entries[name] = {key: value for key, value in entry.items() if value is not None}

    def note_header(self, time: str, header: Sequence[str]) -> None:
        if list(header) not in (headers := self.fact(time, "headers") or []):
            self.note(time, headers=[*headers, list(header)][-_MOST_HEADERS:])
