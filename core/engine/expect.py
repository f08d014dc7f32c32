"""A step's `expect` setting."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, model_validator


@dataclass(frozen=True)
class Limit:
    """The least that will do. `off` is a count of 0."""

    count: int = 0
    share: float = 0.0

    @property
    def is_off(self) -> bool:
        return not (self.count or self.share)

    def __str__(self) -> str:
        return f"{100 * self.share:g}%" if self.share else str(self.count)


def is_off(value: object) -> bool:
    # Tools that write YAML 1.1 turn `off` into false.
    return value is False or str(value).strip().lower() == "off"


def _limit(value: object) -> Limit:
    text = str(value).strip()
    if is_off(value):
        return Limit()
    if re.fullmatch(r"\d+", text):
        return Limit(count=int(text))
    if written := re.fullmatch(r"(\d*\.?\d+) ?(%?)", text):
        share = float(written[1]) / (100 if written[2] else 1)
        if share <= 1:
            return Limit(share=share)
    raise ValueError("give a number such as 500, a share up to 100% such as 80% or 0.8, or off")


Least = Annotated[
    Limit,
    PlainValidator(_limit, json_schema_input_type=float | str | bool),
    PlainSerializer(str, return_type=str),
]
EVERY_COLUMN = "*"


class Expect(BaseModel):
    """The least that a step must give for its rows to be published.

    Without it, the usual number of rows and of values in each column is the median of the last five published
    runs.

    - A count has collapsed if over half of it is missing, and more than chance explains: 2 in place of 10
      has, and 3 in place of 8 has not. So has none in place of 3 or more. A column that is usually under half
      full is not judged.
    - A fall is usual if two of the last 100 days went as low, so a list that empties every weekend needs
      approval twice.
    - An edit starts the learning anew, for that step and those after it, except after a refusal. A dry run
      shows whether an edit mends the fault, unless the pipeline has a step such as `request`.
    - A limit takes the place of the learned one, and later steps may shrink along with it. On a target, it
      stands for all the steps before it. `expect: off` turns off both parts.
    - Where a source gives only what is new, a limit applies to the rows that the target has not yet had, so
      `rows: 1` fails a poll that brings nothing.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    rows: Least | None = Field(None, description="A number of rows, a share of the usual number, or off.")
    filled: dict[str, Least] = Field(
        {},
        description="By column: how many rows must have a value, as a number or a share of the rows, or off. "
        "`filled: off` is for every column.",
    )

    @model_validator(mode="before")
    @classmethod
    def _spelled_out(cls, settings: Any) -> Any:
        if is_off(settings):
            settings = {"rows": "off", "filled": "off"}
        if isinstance(settings, dict) and is_off(settings.get("filled")):
            return settings | {"filled": {EVERY_COLUMN: "off"}}
        return settings

    @property
    def sets_a_least(self) -> bool:
        return any(limit and not limit.is_off for limit in (self.rows, *self.filled.values()))
