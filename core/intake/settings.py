"""The settings that every source shares."""

from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from core.durations import Duration
from core.engine.step import Names, Settings
from core.formats.values.columns import Type
from core.formats.values.time_patterns import checked_format
from core.formats.values.zones import zone_named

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
    time: Names = Field([], description="The column with each row's time, or several that together spell it.")
    time_format: Annotated[str, AfterValidator(checked_format)] | None = Field(
        None,
        description="How times are written, if the values leave doubt: dmy, mdy, unix or a strptime pattern.",
    )
    timezone: Annotated[str, AfterValidator(zone_named)] | None = Field(
        None, description="The zone or offset of times that state none; by default the workspace's."
    )
    series: Names = Field([], description="The columns that tell one sensor's rows from another's.")
    max_future: Duration = Field(
        timedelta(days=1), description="Rows dated further ahead than this are rejects."
    )
    types: dict[str, Annotated[Type, BeforeValidator(_type)]] = Field(
        {}, description="Types for columns whose values would suggest another, such as text for an id."
    )
