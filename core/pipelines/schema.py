"""Settings as people write them, for forms, the reference and editors' JSON Schema."""

from datetime import timedelta
from typing import Any

from pydantic import ByteSize
from pydantic.json_schema import GenerateJsonSchema

from core.durations import format_duration


def as_written(value: Any) -> Any:
    """`30s` and `100MB`. Any other value stays as it is."""
    if isinstance(value, timedelta):
        return format_duration(value)
    if isinstance(value, ByteSize):
        return value.human_readable(decimal=True).replace(".0", "")
    return value


class WithWrittenDefaults(GenerateJsonSchema):
    """By itself, pydantic offers `PT30S`, which a pipeline refuses."""

    def encode_default(self, dft: Any) -> Any:
        return super().encode_default(as_written(dft))
