"""Reads JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from core.errors import PipedeckError, suggest
from core.formats.documents.records import (
    EACH_FIELD,
    Record,
    as_records,
    described,
    find_records,
    records_at,
    table_of,
    too_deep,
)
from core.formats.raw import Hints, RawRows, unique_names
from core.formats.settings import ReaderSettings

_PLAIN_PATH = re.compile(r"(\w+|\*)(\[\*?\])?(\.(\w+|\*)(\[\*?\])?)*")
_DECODER = json.JSONDecoder(strict=False)


def parse_json(text: str) -> Any:
    try:
        return _DECODER.decode(text.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        near = error.doc[max(error.pos - 20, 0) : error.pos + 20]
        raise PipedeckError(
            f"This is not valid JSON: {error.msg}, on line {error.lineno} near {near!r}.",
            "JSON allows no comments, trailing commas or text around it.",
        ) from error
    except ValueError as error:
        raise PipedeckError("This JSON holds a number with thousands of digits.") from error
    except RecursionError as error:
        raise too_deep() from error


def json_records(document: Any, settings: ReaderSettings) -> tuple[list[Any], str]:
    """The records, and where they were found."""
    if not settings.records and isinstance(document, dict) and document.get("type") == "FeatureCollection":
        return list(map(_geojson_record, document.get("features") or ())), "features"
    if not settings.records:
        path = find_records(document)
        return records_at(document, path, settings.carry or None), ".".join(path)
    if settings.carry:
        if not _PLAIN_PATH.fullmatch(settings.records):
            raise PipedeckError("With `carry`, `records` must be a plain path, such as sites[].readings[].")
        path = tuple(part.partition("[")[0] for part in settings.records.split("."))
        if isinstance(document, dict) and path[0] not in (*document, EACH_FIELD):
            raise _nothing_at(settings.records, document)
        return records_at(document, path, settings.carry), settings.records
    try:
        found = document if settings.records == "@" else jmespath.search(settings.records, document)
    except JMESPathError as error:
        raise PipedeckError(f"`records` is not a usable JMESPath expression: {error}") from error
    if found is None and not _is_null_field(document, settings.records):
        raise _nothing_at(settings.records, document)
    return as_records(found), settings.records


def _nothing_at(path: str, document: Any) -> PipedeckError:
    fields = document if isinstance(document, dict) else ()
    return PipedeckError(f"The document has nothing at {path}.", suggest(path, fields))


def _headings(document: Any, path: str) -> dict[str, str]:
    """Each name with its unit. A heading is a text, or an object with `name` and perhaps `units`."""
    try:
        found = jmespath.search(path, document)
    except JMESPathError as error:
        raise PipedeckError(f"`headings` is not a usable JMESPath expression: {error}") from error
    if not isinstance(found, list):
        raise _nothing_at(path, document)
    fields = [each if isinstance(each, dict) else {"name": each} for each in found]
    names = unique_names(str(field.get("name") or "") for field in fields)
    return {name: str(field.get("units") or "") for name, field in zip(names, fields, strict=True)}


def _with_headings(record: Any, names: list[str]) -> Record:
    """The record's list of values, spread over these names. Its other fields stay."""
    fields = record if isinstance(record, dict) else {"values": record}
    lists = [key for key, value in fields.items() if isinstance(value, list) and len(value) == len(names)]
    if len(lists) != 1:
        raise PipedeckError(
            f"A record has no single list of {len(names)} values, one for each of the `headings`.",
            "Check `records` and `headings`.",
        )
    others = {key: value for key, value in fields.items() if key != lists[0]}
    cells = [*others.values(), *fields[lists[0]]]
    return dict(zip(unique_names([*others, *names]), cells, strict=True))


def _geojson_record(feature: Any) -> Any:
    if not isinstance(feature, dict) or not isinstance(feature.get("properties"), dict):
        return feature
    return {key: feature[key] for key in ("id", "geometry") if key in feature} | feature["properties"]


def _is_null_field(document: Any, path: str) -> bool:
    """Some services write null for an empty list. A field that is absent is a wrong path or a wrong answer."""
    *parents, last = path.removesuffix("[]").split(".")
    for key in parents:
        document = document.get(key) if isinstance(document, dict) else None
    return isinstance(document, dict) and last in document


def read_json(document: Any, settings: ReaderSettings) -> Iterator[RawRows]:
    """Read a document that is already parsed."""
    records, path = json_records(document, settings)
    headings = _headings(document, settings.headings) if settings.headings and records else {}
    if headings:
        records = [_with_headings(record, list(headings)) for record in records]
    units = {name: unit for name, unit in headings.items() if unit}
    yield from described(table_of(records), document, path or None, Hints(units=units))
