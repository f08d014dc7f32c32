"""The rows in a web API's answer. What only looks like an answer is a failure, never zero rows."""

import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from w3lib.encoding import http_content_type_encoding

from core.connections.http.messages import Answer
from core.connections.http.verdicts import check_read
from core.errors import PipedeckError
from core.formats.documents.json_documents import read_json
from core.formats.headings import split_heading
from core.formats.raw import RawRows
from core.formats.reader import Document, open_document
from core.formats.settings import Format, ReaderSettings
from core.tables.table import fold

_JSON_TYPE = re.compile(r"[/+]json\b")


def rows_in(answer: Answer, settings: ReaderSettings, zone: str, accept: str | None = None) -> list[RawRows]:
    check_read(answer, accept, has_rows=True)
    try:
        batches = _read(answer, settings, zone)
    except PipedeckError:
        check_read(answer, accept, has_rows=False)  # The server's own refusal explains more.
        raise
    if not any(rows.data.num_rows for rows in batches):
        check_read(answer, accept, has_rows=False)
    return batches


def require_known_column(answer: Answer, batches: list[RawRows], known: Collection[str]) -> None:
    """A notice such as {"message": "Please log in"} reads as a row, but has nothing that the data has had."""
    names = {_plain(name) for rows in batches for name in rows.data.column_names}
    if names and known and names.isdisjoint(map(_plain, known)):
        raise answer.unexpected(
            "none of the columns that it has had",
            "Check the address, and whether it wants a login. If the answer is right, set `accept: true`.",
        )


def _plain(name: str) -> str:
    return fold(split_heading(name).name)


def _read(answer: Answer, settings: ReaderSettings, zone: str) -> list[RawRows]:
    if answer.is_web_page:
        raise answer.unexpected("a web page in place of data")
    expects_json = settings.format is Format.JSON or (
        not settings.format and bool(_JSON_TYPE.search(answer.content_type))
    )
    if not answer.content.strip():
        expects_document = expects_json or (settings.records and settings.format is not Format.JSONL)
        if answer.status != 204 and expects_document:
            raise answer.unexpected(
                "an empty body", "A source with no rows gives an empty list, or the status 204."
            )
        return []
    # The file reader is slower, but knows other formats, and encodings that JSON should not have.
    if expects_json and answer.is_json:
        with quoting(answer):
            return list(read_json(answer.json(), settings))
    if not settings.encoding and (stated := http_content_type_encoding(answer.content_type)):
        settings = settings.model_copy(update={"encoding": stated})
    with quoting(answer), open_document(io.BytesIO(answer.content), "", settings, zone=zone) as document:
        batches = list(document.read())
    declared = settings.format or "csv" in answer.content_type
    if not declared and _is_message(document, batches, expects_json or bool(settings.records)):
        raise answer.unexpected("something that is not data", "If it is a table of text, set `format: csv`.")
    return batches


def _is_message(document: Document, batches: list[RawRows], expects_records: bool) -> bool:
    """A line such as `Invalid key` passes for a CSV file with one column."""
    if document.format is not Format.CSV:
        return False
    return expects_records or all(rows.data.num_columns < 2 and rows.data.num_rows < 2 for rows in batches)


@contextmanager
def quoting(answer: Answer) -> Iterator[None]:
    """Show the start of the answer with whatever is wrong with it."""
    try:
        yield
    except PipedeckError as error:
        problem = error.message.removeprefix(": ")
        raise PipedeckError(f"{problem} {answer.place} answered: {answer.excerpt}", error.hint) from error
