"""Gathers the pieces of many files, so that each step of their loading is one call for all of them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from core.connections.files.listing import File
from core.engine.running.rounds import ROUND_BYTES, ROUND_ROWS
from core.formats.grid.layout import STATION_COLUMNS
from core.formats.raw import RawRows
from core.formats.text.blocks import SmallBlock, shares_of
from core.formats.text.shares import Share
from core.history.provenance import Provenance
from core.steps.sources.read_files.additions import Piece

_MOST_PIECES = 2000
_PARSED_BYTES = 2
"""What a byte of text takes, roughly, once it is parsed."""


class FileRows(NamedTuple):
    file: File
    rows: Share
    names: Sequence[str]
    station: str
    provenance: Provenance


def contents_of(batch: Sequence[Piece]) -> list[FileRows]:
    filled = [(piece, piece.rows) for piece in batch if piece.rows]
    contents = []
    for (piece, block), rows in zip(filled, shares_of([block for _, block in filled]), strict=True):
        names = block.names if isinstance(block, SmallBlock) else rows.table.column_names
        station = "/".join([rows.layout[name] for name in STATION_COLUMNS if name in rows.layout])
        contents.append(FileRows(piece.file, rows, names, station, piece.provenance))
    return contents


def batches(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    """Each batch becomes one table. A file has one header in it, as a table has one provenance for each place."""
    batch: list[Piece] = []
    forms: dict[str, object] = {}
    family, fill = None, 0.0
    for piece in pieces:
        if rows := piece.rows:
            own_family, form = _family_and_form(rows)
            if forms and (own_family != family or forms.get(piece.file.path, form) != form):
                yield batch
                batch, forms, fill = [], {}, 0.0
            family, forms[piece.file.path] = own_family, form
            fill += _share_of_round(rows)
        batch.append(piece)
        if fill > 0.5 or len(batch) >= _MOST_PIECES:
            yield batch
            batch, forms, fill = [], {}, 0.0
    if batch:
        yield batch


def _family_and_form(rows: RawRows | SmallBlock) -> tuple[object, object]:
    """The rows of one family can share a table. Only those of small text files may differ in their columns."""
    if isinstance(rows, SmallBlock):
        return rows.parser.names_station, (rows.parser.form, rows.parser.facts, rows.parser.hints)
    names_station = STATION_COLUMNS[0] in rows.layout
    return (rows.data.schema, rows.hints, names_station), rows.layout


def _share_of_round(rows: RawRows | SmallBlock) -> float:
    if isinstance(rows, SmallBlock):
        return max(rows.line_count / ROUND_ROWS, len(rows.text) * _PARSED_BYTES / ROUND_BYTES)
    return float(max(rows.data.num_rows / ROUND_ROWS, rows.data.get_total_buffer_size() / ROUND_BYTES))


def alike_groups(batch: Sequence[FileRows]) -> list[list[FileRows]]:
    """Files with the same columns are typed together: it is faster, and gives more to decide dates by.

    One logger's files keep their order, which decides the hour that occurs twice.
    """
    groups: list[list[FileRows]] = []
    by_columns: dict[object, int] = {}
    by_logger: dict[object, int] = {}
    for each in batch:
        columns = (*each.names, *each.rows.labels)
        logger = (each.station, *each.file.parts.values())
        at = by_columns.get(columns, -1)
        if at < by_logger.get(logger, 0) or groups[at][0].rows.hints != each.rows.hints:
            at = len(groups)
            groups.append([])
        groups[at].append(each)
        by_columns[columns] = by_logger[logger] = at
    return groups
