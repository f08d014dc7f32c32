"""Rows of data, of any columns and any number, read a page at a time as they come into view."""

import json
from asyncio import to_thread
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any

from rich.text import Text
from textual.message import Message

from console.tui.text import line, muted
from console.tui.widgets.columns import Column
from console.tui.widgets.table import RowTable
from console.tui.working import in_background
from console.wording import local, rounded
from core.errors import explain
from core.words import counted

if TYPE_CHECKING:
    from core.operations.running.rows import RowPage

Record = Mapping[str, Any]
ReadPage = Callable[[int, int], "RowPage"]
"""Takes an offset and a limit."""

PAGE = 500
KEPT_PAGES = 20


def as_text(value: object) -> str:
    match value:
        case datetime():
            return value.isoformat(" ").replace("+00:00", "Z")
        case dict() | list():
            return json.dumps(value, default=str, ensure_ascii=False)
        case bytes():
            return counted(len(value), "byte")
    return str(value)


def in_full(value: object, zone: tzinfo) -> str:
    return local(value, zone) if isinstance(value, datetime) else as_text(value)


def cell(value: object, zone: tzinfo, longest: int = 200) -> Text:
    if value is None:
        return muted("–")
    text = rounded(value) if isinstance(value, float) else in_full(value, zone)
    return line(text if len(text) <= longest else text[: longest - 1] + "…")


def is_numeric(name: str, records: Sequence[Record]) -> bool:
    return any(type(record.get(name)) in (int, float, Decimal) for record in records)


class Records(RowTable[int]):
    """Its rows are row numbers, from 0. Their values are fetched when they are first drawn."""

    @dataclass
    class Read(Message):
        page: "RowPage"

    def __init__(self, zone: Callable[[], tzinfo]) -> None:
        super().__init__()
        self._zone = zone
        self._read: ReadPage | None = None
        self._pages: dict[int, RowPage] = {}
        self._asked: set[int] = set()
        self._names: list[str] = []

    def record(self, index: int) -> Record | None:
        number, place = divmod(index, PAGE)
        page = self._pages.get(number)
        if page and place < len(page.rows):
            return page.rows[place]
        self._ask(number)
        return None

    def number(self, index: int) -> int:
        """The row's own number, from 1, which a search does not change."""
        number, place = divmod(index, PAGE)
        page = self._pages.get(number)
        return page.numbers[place] if page and place < len(page.numbers) else index + 1

    @property
    def selected_record(self) -> Record:
        return self.record(self.cursor) or {}

    def read_from(self, read: ReadPage, empty: str) -> None:
        self._read, self._pages, self._names, self._nothing = read, {}, [], empty
        self.workers.cancel_node(self)
        self._asked.clear()
        self.cursor, self.empty = 0, "Reading…"
        self.scroll_to(0, 0, animate=False)
        self.show(())
        self._ask(0)

    def read_again(self) -> None:
        """For rows that are still arriving."""
        self._asked.clear()
        self._ask(self.cursor // PAGE)

    def _ask(self, number: int) -> None:
        if self._read and number not in self._asked:
            self._asked.add(number)
            in_background(self, partial(self._fetch, self._read, number), "pages")

    async def _fetch(self, read: ReadPage, number: int) -> None:
        try:
            page = await to_thread(read, number * PAGE, PAGE)
        except Exception as error:
            self.empty = explain(error).message
            self.show(())
        else:
            self._take(number, page)
        self._asked.discard(number)

    def _take(self, number: int, page: "RowPage") -> None:
        self._pages[number] = page
        if len(self._pages) > KEPT_PAGES:
            del self._pages[max(self._pages, key=lambda kept: abs(kept - number))]
        if page.columns != self._names:
            self._names = page.columns
            self.set_columns(
                [
                    Column("#", lambda index: muted(f"{self.number(index):,}"), right=True),
                    *(self._column(name, page.rows) for name in page.columns),
                ]
            )
        self.empty = "These rows were not kept." if page.total and not page.recorded else self._nothing
        self.show(range(page.listed))
        self.post_message(self.Read(page))

    def _column(self, name: str, sample: Sequence[Record]) -> Column[int]:
        def draw(index: int) -> Text:
            record = self.record(index)
            return muted("…") if record is None else cell(record.get(name), self._zone())

        return Column(name, draw, right=is_numeric(name, sample), most=48)
