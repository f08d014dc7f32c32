"""An Excel workbook: one that is a single table, or one whose sheets are tables."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from zipfile import BadZipFile, ZipFile, is_zipfile

import pyarrow as pa
from lxml import etree
from python_calamine import CalamineError, CalamineWorkbook

from core.engine.context import StepRun
from core.errors import PipedeckError
from core.formats.documents.sheets import by_column
from core.steps.targets.write_files.file_format import BATCH_ROWS, FileFormat, Unreadable, swapping_in
from core.steps.targets.write_files.xlsx_cells import as_read, stored
from core.steps.targets.write_files.xlsx_package import write_workbook
from core.tables.keys import Mode
from core.tables.table import fold

MOST_ROWS = 1_048_575  # And the heading.
MOST_COLUMNS = 16_384
KEPT = "kept"
"""The owner of a sheet whose rows have gathered over many runs."""
_OWNER = "pipedeck sheet "
"""With a sheet's name, the document property that holds its owner: the pipeline that replaces it."""
_PROPERTIES = "docProps/custom.xml"


class XlsxFile(FileFormat):
    suffix = "xlsx"
    read_errors = (ValueError, CalamineError, BadZipFile)

    def __init__(self, owner: str, name: str = "Sheet1") -> None:
        self.owner, self.name = owner, name

    def encode(self, rows: pa.Table) -> pa.Table:
        return pa.table(list(map(stored, rows.columns)), rows.column_names)

    def check_size(self, path: Path, rows: int, columns: int) -> None:
        if rows > MOST_ROWS or columns > MOST_COLUMNS:
            raise PipedeckError(
                f"{path.name} would have at least {rows:,} rows and {columns:,} columns, but a sheet holds "
                f"{MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns.",
                "Write CSV or Parquet, or filter or aggregate the rows first.",
            )

    def parse(self, path: Path) -> Iterator[pa.Table]:
        workbook = _opened(path)
        if (name := self._own_sheet(path, workbook.sheet_names)) is None:
            return
        if _has_formulas(path):
            raise Unreadable(path, "it has formulas, and only their results would be kept")
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        if not sheet.height:
            return
        heading, *rows = sheet.to_python(empty_as_none=True)
        names = ["" if cell is None else str(cell) for cell in heading]
        for start in range(0, max(1, len(rows)), BATCH_ROWS):
            yield pa.table(list(map(as_read, by_column(rows[start : start + BATCH_ROWS], len(names)))), names)

    def write(self, path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
        write_workbook(path, {self.name: _whole(schema, tables)}, {_OWNER + self.name: self.owner})

    def _own_sheet(self, path: Path, names: list[str]) -> str | None:
        if len(names) > 1:
            raise Unreadable(path, "it has several sheets, and the step names none in `sheet`")
        return names[0]


class Sheet(XlsxFile):
    """One sheet among others. What is published waits for `publish_sheets`."""

    waiting: pa.Table | None = None

    def publish(self, path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
        self.waiting = _whole(schema, tables)

    def read(self, path: Path) -> Iterator[pa.Table]:
        if self.waiting is not None:
            yield self.waiting
        elif path.exists():
            yield from super().read(path)

    def rows(self, path: Path) -> pa.Table:
        tables = list(self.read(path))
        return pa.concat_tables(tables) if tables else pa.table({})

    def _own_sheet(self, path: Path, names: list[str]) -> str | None:
        return next((name for name in names if fold(name) == fold(self.name)), None)


def owner_of(run: StepRun, mode: Mode) -> str:
    """A replaced sheet is its pipeline's, which drops it once no step writes it."""
    if mode != "replace":
        return KEPT
    return sha256(f"{run.workspace.home} {run.assignment.pipeline_id}".encode()).hexdigest()[:16]


def publish_sheets(path: Path, sheets: Sequence[Sheet], pipeline: str) -> None:
    """Swap in the workbook with these sheets, and with those that other pipelines have written."""
    if all(sheet.waiting is None for sheet in sheets):
        return
    owners = _stored_owners(path, sheets)
    own = {fold(sheet.name): sheet for sheet in sheets}
    others = [name for name, owner in owners.items() if fold(name) not in own and owner != pipeline]
    if others:  # Two pipelines would otherwise each put their own sheets first.
        own = {
            fold(name): Sheet(owners[name], name) for name in owners if name in others or fold(name) in own
        } | own
    with swapping_in(path) as draft:
        write_workbook(
            draft,
            {sheet.name: sheet.rows(path) for sheet in own.values()},
            {_OWNER + sheet.name: sheet.owner for sheet in own.values()},
        )


def _stored_owners(path: Path, sheets: Sequence[Sheet]) -> Mapping[str, str]:
    """The workbook's sheets, with their owners. A person's sheet would lose its styles and charts in a rewrite."""
    if not is_zipfile(path):
        return {}
    try:
        names, properties = _opened(path).sheet_names, _properties(path)
    except (CalamineError, BadZipFile, etree.XMLSyntaxError) as error:
        raise Unreadable(path, f"it is not a workbook ({error})") from error
    owners = {name: properties.get(_OWNER + name, "") for name in names}
    written = {fold(sheet.name) for sheet in sheets}
    for name, owner in owners.items():
        if not owner and fold(name) not in written:
            raise PipedeckError(
                f"{path.name} has the sheet {name}, which no pipeline writes, so it was left as it is.",
                "A rewrite would not keep that sheet. Move it to another workbook, or write to another path.",
            )
    return owners


def _whole(schema: pa.Schema, tables: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables([schema.empty_table(), *tables])


def _opened(path: Path) -> CalamineWorkbook:
    with path.open("rb") as file:
        return CalamineWorkbook.from_filelike(file)


def _properties(path: Path) -> dict[str, str]:
    with ZipFile(path) as archive:
        if _PROPERTIES not in archive.namelist():
            return {}
        listed = etree.fromstring(archive.read(_PROPERTIES))
    return {each.get("name", ""): each.findtext("*", "") for each in listed}


def _has_formulas(path: Path) -> bool:
    """Calamine gives only their results."""
    with ZipFile(path) as archive:
        sheets = (name for name in archive.namelist() if name.startswith("xl/worksheets/"))
        return any(re.search(rb"<f[ >]", archive.read(name)) for name in sheets)
