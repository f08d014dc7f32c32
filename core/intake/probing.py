"""Tries `records` on a sample of JSON or XML, and offers what else repeats in it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from core.engine.context import StepRun
from core.engine.probe import Finding, Probe
from core.engine.records.recording import Recorder, Stream
from core.errors import PipedeckError
from core.formats.content import decode
from core.formats.documents.json_documents import json_records, parse_json
from core.formats.documents.records import as_records, table_of
from core.formats.documents.repeating import repeating_in_json, repeating_in_xml
from core.formats.settings import ReaderSettings
from core.tables.table import Shape, Table
from core.words import counted

LARGEST_SAMPLE = 10 * 2**20
_MOST_OFFERS = 30


def record_answer(run: StepRun, content: bytes) -> None:
    """Keep what a server answered a preview, even if it cannot be read with the present settings."""
    if len(content) <= LARGEST_SAMPLE:
        answer = Table.unpack(pa.table({"body": [content.decode(errors="replace")]}), Shape())
        Recorder(run.assignment.folder, run.node.id, Stream.ANSWER, run.secrets.scrubber).add(answer)


def probe_records(settings: Mapping[str, Any], text: str, guesses: bool = True) -> Probe:
    from core.formats.documents.xml_documents import parse_xml, xml_records  # Few runs need lxml.

    try:
        if text.lstrip("\ufeff \t\r\n").startswith("<"):
            document, read = parse_xml(text), xml_records
            repeating = repeating_in_xml(document)
        else:
            document, read = parse_json(text), json_records
            repeating = repeating_in_json(document)
    except PipedeckError:
        return Probe([])
    written = str(settings.get("records") or "")
    try:
        records = as_records(document)
        if written or guesses:
            records, _ = read(document, ReaderSettings(records=written or None))
        chosen = _finding("records", records)
    except PipedeckError as error:
        chosen = Finding("records", "no match", [error.message], is_amiss=True)
    repeating.sort(key=lambda each: (isinstance(each.records[0], dict), len(each.records)), reverse=True)
    offers = [_finding(*each) for each in repeating[:_MOST_OFFERS]]
    return Probe([chosen], offers=offers, offers_for="records")


def probe_file(settings: Mapping[str, Any], folder: Path) -> Probe:
    """On the first file on this machine that `path` matches, if that is JSON or XML."""
    path = None
    with suppress(ValueError, RuntimeError):  # The pattern is half typed.
        pattern = folder.absolute() / Path(str(settings.get("path"))).expanduser()
        if pattern.suffix.lower() in (".json", ".xml"):
            path = next(Path(pattern.anchor).glob(str(pattern.relative_to(pattern.anchor))), None)
    if not (path and path.is_file() and path.stat().st_size <= LARGEST_SAMPLE):
        return Probe([])
    return probe_records(settings, decode(path.read_bytes(), None))


def _finding(name: str, records: Sequence[Any]) -> Finding:
    first = table_of(records[:1]).to_pylist()
    samples = [f"{column}: {value}" for row in first for column, value in row.items()]
    return Finding(name, counted(len(records), "record"), samples, is_amiss=not records)
