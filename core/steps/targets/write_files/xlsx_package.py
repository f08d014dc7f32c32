"""Writes a workbook. XlsxWriter makes its frame and Arrow spells its rows, in a seventh of XlsxWriter's time."""

import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

import pyarrow as pa
import pyarrow.compute as pc
import xlsxwriter
from xlsxwriter.utility import xl_col_to_name, xl_range

from core.errors import PipedeckError
from core.prefetch import prefetch
from core.steps.targets.write_files.xlsx_cells import NUMBER, TEXT, TIME, TRUTH

LONGEST_TEXT = 32_767
_CELLS_AT_ONCE = 250_000
_DAYS_TO_1970 = 25_569
_MICROS_A_DAY = 86_400e6
_NO_ROWS = "<sheetData/>"
_UNFIT = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
"""What XML cannot hold is spelled as in _x000D_, and so is an underscore that could start such a spelling."""


class _Styles(NamedTuple):
    """Each is the attribute that gives a cell the style."""

    heading: str
    day: str
    moment: str


def write_workbook(path: Path, sheets: Mapping[str, pa.Table], properties: Mapping[str, str]) -> None:
    """`sheets` hold stored cells."""
    frame, styles = _frame(sheets, properties)
    by_part = {f"xl/worksheets/sheet{number}.xml": sheet for number, sheet in enumerate(sheets.values(), 1)}
    with frame, ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as package:
        for name in frame.namelist():
            if name not in by_part:
                package.writestr(name, frame.read(name))
                continue
            sheet = by_part[name]
            used = xl_range(0, 0, sheet.num_rows, max(0, sheet.num_columns - 1))
            empty = frame.read(name).decode().replace('<dimension ref="A1"/>', f'<dimension ref="{used}"/>')
            start, _, end = empty.partition(_NO_ROWS)
            with package.open(name, "w", force_zip64=_may_be_huge(sheet)) as part:
                part.write(f"{start}<sheetData>".encode())
                for rows in prefetch(_rows(sheet, styles)):
                    part.write(rows)
                part.write(f"</sheetData>{end}".encode())


def _may_be_huge(sheet: pa.Table) -> bool:
    """Whether its XML may pass the 2 GB of a plain zip entry. Not every spreadsheet opens the larger kind."""
    return bool(2 * sheet.nbytes + 80 * sheet.num_rows * sheet.num_columns > 2**31)


def _frame(sheets: Mapping[str, pa.Table], properties: Mapping[str, str]) -> tuple[ZipFile, _Styles]:
    """The workbook with its sheets empty."""
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as workbook:
        looks = ({"bold": True}, {"num_format": "yyyy-mm-dd"}, {"num_format": "yyyy-mm-dd hh:mm:ss"})
        styles = _Styles(*(f' s="{workbook.add_format(look)._get_xf_index()}"' for look in looks))
        for name, sheet in sheets.items():
            empty = workbook.add_worksheet(name)
            empty.freeze_panes(1, 0)
            # Wide enough for a time, which else shows as ####.
            empty.set_column(0, max(0, sheet.num_columns - 1), 20)
        for name, value in properties.items():
            workbook.set_custom_property(name, value)
    return ZipFile(content), styles


def _rows(sheet: pa.Table, styles: _Styles) -> Iterator[pa.Buffer]:
    if not (names := sheet.column_names):
        return
    heading = pa.record_batch([pa.array([TEXT + name]) for name in names], names)
    number = 1
    for batch in [heading, *sheet.to_batches(_CELLS_AT_ONCE // len(names))]:
        if batch.num_rows:
            yield _spelled(batch, number, styles)
        number += batch.num_rows


def _spelled(rows: pa.RecordBatch, first: int, styles: _Styles) -> pa.Buffer:
    numbers = pa.arange(first, first + rows.num_rows).cast(pa.string())
    cells = []
    for index, (name, column) in enumerate(zip(rows.column_names, rows.columns, strict=True)):
        _require_short(column, name, first)
        rest = _after_address(column, styles, styles.heading if first == 1 else "")
        cells.append(_joined(f'<c r="{xl_col_to_name(index)}', numbers, '"', rest).fill_null(""))
    lines = _joined('<row r="', numbers, '">', *cells, "</row>")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()


def _after_address(column: pa.Array, styles: _Styles, text_style: str) -> pa.Array:
    """The rest of each cell's element."""
    letters, values = pc.utf8_slice_codeunits(column, 0, 1), pc.utf8_replace_slice(column, 0, 1, "")
    present = letters.unique().drop_null().to_pylist()
    elements = pa.nulls(len(column), pa.string())
    for letter in present:
        own = values if len(present) == 1 else pc.if_else(pc.equal(letters, letter), values, None)
        if letter == NUMBER:
            spelled = _joined("><v>", own, "</v></c>")
        elif letter == TRUTH:
            spelled = _joined(' t="b"><v>', own, "</v></c>")
        elif letter == TIME:
            is_days = pc.all(pc.ends_with(own, "T00:00:00")).as_py()
            spelled = _joined(styles.day if is_days else styles.moment, "><v>", _in_days(own), "</v></c>")
        else:
            assert letter == TEXT
            spelled = _joined(text_style, ' t="inlineStr"><is><t', _text_content(own), "</t></is></c>")
        elements = pc.coalesce(spelled, elements)
    return elements


def _in_days(times: pa.Array) -> pa.Array:
    micros = times.cast(pa.timestamp("us")).cast(pa.int64()).cast(pa.float64(), safe=False)
    return pc.add(pc.divide(micros, _MICROS_A_DAY), _DAYS_TO_1970).cast(pa.string())


def _text_content(texts: pa.Array) -> pa.Array:
    """With the end of its opening tag."""
    if not pc.any(pc.match_substring_regex(texts, r"[&<>]|_x|^ | $|[\x00-\x1f\x{fffe}\x{ffff}]")).as_py():
        return _joined(">", texts)
    for sign, entity in (("&", "&amp;"), ("<", "&lt;"), (">", "&gt;")):
        texts = pc.replace_substring(texts, sign, entity)
    is_odd = pc.match_substring_regex(texts, r"_x|[\x00-\x08\x0b-\x1f\x{fffe}\x{ffff}]").fill_null(False)
    escaped = [
        _UNFIT.sub(lambda found: f"_x{ord(found[0]):04X}_", text) for text in texts.filter(is_odd).to_pylist()
    ]
    return _joined(
        ' xml:space="preserve">', pc.replace_with_mask(texts, is_odd, pa.array(escaped, pa.string()))
    )


def _joined(*pieces: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, "")


def _require_short(column: pa.Array, name: str, first: int) -> None:
    lengths = pc.subtract(pc.utf8_length(column), 1)
    if (row := pc.index(pc.greater(lengths, LONGEST_TEXT), True).as_py()) >= 0:
        raise PipedeckError(
            f"Row {first + row - 1:,} has {lengths[row].as_py():,} characters in {name}, "
            f"but a cell holds {LONGEST_TEXT:,}.",
            "Drop or shorten that column, or write another format.",
        )
