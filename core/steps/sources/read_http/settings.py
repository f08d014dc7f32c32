"""The settings of `read_http`."""

from dataclasses import replace
from typing import Annotated, Self

from pydantic import Field, model_validator

from core.connections.http.messages import Answer
from core.connections.http.paging import Paging
from core.connections.http.settings import HttpSettings, Statuses
from core.connections.http.verdicts import Accept, accepts
from core.engine.context import StepRun
from core.engine.http_client import address_of
from core.engine.presettable import Presettable
from core.engine.traits import Reads, Traits
from core.errors import suggest
from core.formats.settings import ReaderSettings
from core.intake.typed_source import Intake, TypedSource
from core.intake.windows import WindowSettings
from core.roles import Role
from core.steps.sources.read_http.devices import DeviceListing, ForEach, written_items
from core.tables.table import match_column
from core.templates import names_in, values_in

_OWN_NAMES = {"since", "until", "cursor"}


class ReadHttpSettings(ReaderSettings, WindowSettings, HttpSettings, Presettable, TypedSource):
    paging: Paging | None = Field(None, description="How to get the next page.")
    empty_on: Statuses = Field([], description="Statuses that mean no rows, such as 404.")
    empty_if: Accept | None = Field(
        None, description="A JMESPath test for an answer that reports an error, and means no rows."
    )
    accept: Accept | None = Field(
        None,
        description="A JMESPath test that each answer must pass. By default one that reports an error fails.",
    )
    cursor: str | None = Field(None, description="A rising column. Its highest value so far is {{ cursor }}.")
    cursor_start: int | str | None = Field(
        None,
        description="The first {{ cursor }}: by default 0, or `start` if that is given or the cursor is the time.",
    )
    max_rows: int | None = Field(
        None, ge=2, description="The most rows that the source gives for a window. A full one is split."
    )
    truncated: Accept | None = Field(
        None,
        description="A JMESPath test for an answer that was cut short, whose window is then split. "
        "false if the source never cuts one.",
    )
    for_each: Annotated[ForEach | None, Role.DEVICES] = Field(
        None,
        description="Ask once for each of these: a list, known as {{ item }}; a name with its list; "
        "or a request that lists them.",
    )

    @model_validator(mode="after")
    def _asks_in_one_way(self) -> Self:
        names = self.names
        if "since" in names and not self.time:
            raise ValueError(
                "{{ since }} needs `time`, the column that says how far the source has been read"
            )
        if ("cursor" in names) != bool(self.cursor):
            raise ValueError("`cursor` names a rising column, and {{ cursor }} sends its value: give both")
        if {"since", "cursor"} <= names:
            raise ValueError("ask by {{ since }} or by {{ cursor }}, not by both")
        if self.has_window and self.cursor_start is not None:
            raise ValueError("this source is asked by time, so give `start` in place of `cursor_start`")
        if self.max_rows and not {"since", "until"} <= names:
            raise ValueError("max_rows splits a window, so the request needs {{ since }} and {{ until }}")
        paging = self.paging
        if paging and paging.mark == "token" and not (paging.param or paging.header or "token" in names):
            raise ValueError(
                "say where the token goes: name its parameter in paging.param, or write {{ token }}"
            )
        return self

    @model_validator(mode="after")
    def _knows_every_name(self) -> Self:
        if self.for_each is not None and not self.item_names:
            raise ValueError("the request must use a value of for_each, such as {{ item }}")
        if not isinstance(self.for_each, DeviceListing):
            items = written_items(self.for_each) if self.for_each else [{}]
            for item in items:
                if unknown := [name for name in self.item_names if name not in item]:
                    guess = suggest(unknown[0], [*item, *sorted(_OWN_NAMES)])
                    raise ValueError(
                        f"{{{{ {unknown[0]} }}}} has no value here. {guess} "
                        "Values come from `for_each` or, for a preset, from `with`"
                    )
        return self

    @property
    def names(self) -> set[str]:
        return values_in(self.templates)

    @property
    def item_names(self) -> list[str]:
        """The values of `for_each` that the request uses."""
        taken = _OWN_NAMES | {self.paging and self.paging.mark}
        return list(dict.fromkeys(name for name in names_in(self.templates) if name in self.names - taken))

    @property
    def traits(self) -> Traits:
        reads = Reads.NEW if self.names & {"since", "cursor"} else Reads.ALL
        traits = super().traits
        return replace(
            traits,
            address=address_of(self.url),
            reads=reads,
            has_window=self.has_window,
            drops_old_rows=True,
        )

    @property
    def follows_time(self) -> bool:
        return bool(self.cursor and match_column(self.cursor, self.time))

    @property
    def has_window(self) -> bool:
        """One highest time would hide a series that lags, so with series a time cursor is {{ since }}."""
        return "since" in self.names or (self.follows_time and bool(self.series))

    def means_no_rows(self, answer: Answer) -> bool:
        return answer.status in self.empty_on or bool(self.empty_if and accepts(self.empty_if, answer))

    def intake(self, run: StepRun) -> Intake:
        series = self.series or (self.item_names if self.time else [])
        return Intake(self.model_copy(update={"series": series}), run)
