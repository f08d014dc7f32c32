"""Reads XML as nested records: attributes and child elements are fields, and namespaces are left out."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lxml import etree

from core.errors import PipedeckError
from core.formats.documents.records import (
    DEEPEST,
    Path,
    described,
    find_records,
    records_at,
    table_of,
    too_deep,
)
from core.formats.documents.sheets import read_sheets
from core.formats.documents.xml_workbook import WORKBOOK_TAG, grids_of
from core.formats.notes import notes_in_document
from core.formats.raw import Hints, NamesFrom, RawRows
from core.formats.settings import ReaderSettings
from core.lists import as_list

_WEB_PAGE = re.compile(r"<!doctype html|\A\s*<html\b", re.I)
_NUMBERED = re.compile(r"(v|ch|c|f|col|val|value|field)\d+", re.I)
_FIELD = re.compile(r"field|column|channel|variable", re.I)
_SCHEMA_NOTES = "{http://www.w3.org/2001/XMLSchema-instance}"


def parse_xml(text: str) -> dict[str, Any]:
    return _document(_root(text))


def _root(text: str) -> Any:
    if _WEB_PAGE.search(text, 0, 2000):
        raise PipedeckError("This is a web page, not data.", "It may be a login page or an error page.")
    parser = etree.XMLParser(
        encoding="utf-8", resolve_entities="internal", no_network=True, remove_comments=True, remove_pis=True
    )
    try:
        return etree.fromstring(text.lstrip("\ufeff \t\r\n").encode(), parser)
    except etree.XMLSyntaxError as error:
        raise PipedeckError(
            f"This is not usable XML: {error.msg}.",
            "Check that it is whole. Outside entities are never loaded.",
        ) from error


def _document(root: Any) -> dict[str, Any]:
    return {_local(root.tag): _content(root, 1)}


def _local(name: Any) -> str:
    return str(name).rpartition("}")[2]


def _content(element: Any, depth: int) -> Any:
    text = (element.text or "").strip() or None
    fields: dict[str, Any] = {
        _local(name): value for name, value in element.items() if _SCHEMA_NOTES not in name
    }
    if not fields and not len(element):
        return text
    if depth > DEEPEST:
        raise too_deep()
    children: dict[str, list[Any]] = {}
    for child in element:
        children.setdefault(_local(child.tag), []).append(_content(child, depth + 1))
    if text:
        children.setdefault("value", []).append(text)
    for name, values in children.items():
        fields[f"{name}_2" if name in fields else name] = values if len(values) > 1 else values[0]
    return fields


def xml_records(document: dict[str, Any], settings: ReaderSettings) -> tuple[list[Any], str]:
    """The records, and where they were found."""
    if not settings.records:
        path = find_records(document)
        return records_at(document, path, settings.carry or None), "/".join(path)
    wanted = tuple(name.rpartition(":")[2] for name in re.split(r"[/.]|\[\]", settings.records) if name)
    paths = list(dict.fromkeys(_paths(document, ())))
    matching = [path for path in paths if path[-len(wanted) :] == wanted]
    # An element with nothing in it, or the records' parent with none of them, is an empty answer.
    is_empty = len(paths) == 1 or any(
        len(wanted) > 1 and path[1 - len(wanted) :] == wanted[:-1] for path in paths
    )
    if not matching and not is_empty:
        raise PipedeckError(
            f"The document has no element {settings.records}.",
            f"Its records seem to be at {'/'.join(find_records(document))}.",
        )
    return [
        record for path in matching for record in records_at(document, path, settings.carry)
    ], settings.records


def _paths(node: Any, path: Path) -> Iterator[Path]:
    for member in as_list(node):
        if not isinstance(member, dict):
            continue
        for name, value in member.items():
            yield (*path, name)
            if isinstance(value, dict | list):
                yield from _paths(value, (*path, name))


def read_xml(text: str, settings: ReaderSettings) -> Iterator[RawRows]:
    root = _root(text)
    if root.tag == WORKBOOK_TAG and not settings.records:
        yield from read_sheets(grids_of(root), settings)
        return
    document = _document(root)
    del root  # The tree takes more memory than the records.
    records, path = xml_records(document, settings)
    data = table_of(records)
    titles, units = _field_list(document, data.column_names)
    hints = Hints(titles=titles, units=units)
    if len(records) == 1 and not settings.records:
        hints = replace(hints, names_from=NamesFrom.LONE_ELEMENT, lone_fields=tuple(data.column_names))
    yield from described(data, document, path, hints)


def _field_list(document: dict[str, Any], columns: list[str]) -> tuple[dict[str, str], dict[str, str]]:
    """The names and units of columns that are only numbered, as v1 and ch1 are, from their own elements."""
    numbered = [name for name in columns if _NUMBERED.fullmatch(name)]
    if not numbered:
        return {}, {}
    fields: dict[str, Any] = {}
    for tag, element in _elements(document, 4):
        members = as_list(element)
        if _FIELD.fullmatch(tag) and len(members) == len(numbered):
            fields |= dict(zip(numbered, members, strict=True))
        elif (column := tag.lower().partition("_")[0]) in numbered:  # As in Ch1_data_header.
            fields[column] = element
    described_by = {name: notes_in_document(field, 1).labels for name, field in fields.items()}
    titles = {
        name: labels.get("name") or labels.get("identification") for name, labels in described_by.items()
    }
    units = {name: labels.get("units") or labels.get("unit") for name, labels in described_by.items()}
    return {k: title for k, title in titles.items() if title}, {k: unit for k, unit in units.items() if unit}


def _elements(node: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict) and depth:
        for tag, value in node.items():
            if isinstance(value, dict | list):
                yield tag, value
                yield from _elements(value, depth - 1)
