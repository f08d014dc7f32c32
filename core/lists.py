"""YAML, JSON and XML let one value stand where a list of them may."""

from typing import Any


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
