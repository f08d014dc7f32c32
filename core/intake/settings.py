"""The settings that every source shares."""

from datetime import date, timedelta
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field

from core.durations import Duration
from core.engine.step import Names, Settings
from core.formats.values.columns import Type
from core.formats.values.time_patterns import checked_format
from core.formats.values.zone_names import zone_named

_TYPE_NAMES = {
    Type.INTEGER: ("int", "bigint"),
    Type.NUMBER: ("float", "double", "decimal", "real", "numeric"),
    Type.TEXT: ("string", "str", "varchar"),
    Type.TIME: ("timestamp", "datetime"),
    Type.BOOLEAN: ("bool",),
}


def _type(written: object) -> object:
    name = str(written).lower()
    return next((kind for kind, others in _TYPE_NAMES.items() if name in others), name)


class TypeSettings(Settings):
    asks_in_timezone: ClassVar[bool] = False
    """Whether `timezone` also serves to write the times of requests."""

    time: Names = Field([], description="The column with each row's time, or several that together spell it.")
    time_format: Annotated[str, AfterValidator(checked_format)] | None = Field(
        None,
        description="How times are written, if in doubt: dmy, mdy, unix, a strptime pattern or seconds since DATE.",
    )
    timezone: Annotated[str, AfterValidator(zone_named)] | None = Field(
        None, description="The zone or offset of times that state none; by default the workspace's."
    )
    series: Names = Field([], description="The columns that tell one sensor's rows from another's.")
    max_future: Duration = Field(
        timedelta(days=1), description="Rows dated further ahead than this are rejects."
    )
    earliest: date | None = Field(
        None,
        description="Rows dated before this are rejects; by default those of a clock that was never set.",
    )
    types: dict[str, Annotated[Type, BeforeValidator(_type)]] = Field(
        {}, description="Types for columns whose values would suggest another, such as text for an id."
    )
