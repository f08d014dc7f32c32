"""The reader's settings. Each overrides something that is otherwise found from the file itself."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from core.models import Settings


class Format(StrEnum):
    CSV = "csv"
    JSON = "json"
    JSONL = "jsonl"
    XML = "xml"
    XLSX = "xlsx"
    PARQUET = "parquet"
    HTML = "html"
    ZIP = "zip"


SPACES = "spaces"
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
_FORMAT_NAMES = {
    "tsv": "csv",
    "toa5": "csv",
    "tob1": "csv",
    "text": "csv",
    "ndjson": "jsonl",
    "excel": "xlsx",
}


def _delimiter(written: str) -> str:
    if written in (SPACES, "space", "whitespace", " "):
        return SPACES
    delimiter = _DELIMITER_NAMES.get(written, written)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
        raise ValueError("should be one character, tab or spaces")
    return delimiter


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("is not a known encoding; try utf-8, utf-16 or cp1252") from None
    return name


def _format(written: object) -> object:
    return _FORMAT_NAMES.get(written.lower(), written.lower()) if isinstance(written, str) else written


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | int | float) else value


Texts = Annotated[list[str], BeforeValidator(_listed, json_schema_input_type=str | float | list[str | float])]


class ReaderSettings(Settings):
    """The reader finds the table by the shape of its rows.

    It skips titles, preambles, comments, unit lines, empty rows and repeated headers. Where a header comes
    again with other columns, units, station or zone, the rows under it go by it. A line that does not fit is
    a reject: a remark, a row with too few or too many cells, a row of totals, a footnote or a second table.
    Besides the formats of `format`, it reads Excel 2003 XML, Campbell's TOB1, and gzip. A workbook needs
    `sheet` if its table is hidden, or if several sheets hold readings.

    **Names**

    - Columns are named by the header, or else by a list of fields or numbered comments such as
      `# Col. 2: Wind (m/s)`. Where names repeat, the row above is joined on: `North level`, `South level`.
      The rest are `column_1`, `column_2` and so on.
    - Names match whatever their letter case or padding, and a column that a pipeline has had keeps its name.
      If only their order tells columns apart and their number changes, the run asks for `header_line`.
    - Headings that differ only in a serial number, as in `Abs Pres, kPa (LGR S/N: 20001)`, fill one column.
      If `VW` changes its unit from digits to Hz, the new readings go to a column `VW (Hz)`.
    - Nested objects become columns such as `location_lat`, and parallel lists are read as columns. Other
      lists stay lists, for `explode`. In XML, attributes and child elements are columns, and an element's own
      text is `value`.
    - A label is what a file says of all its rows: `station`, `serial_number`, the `member` of a zip archive,
      or any note by its key, such as `project_id` for `Project ID: 12`. `pipedeck peek --json` lists them.

    **Limits.** Delimited text, JSON Lines and Parquet can have any size. XML never loads an outside entity.

    - A line: 16 MB. Nesting: 64 levels.
    - A JSON, XML, HTML or xlsx file, which is held in memory: 512 MB. Cells in a sheet: 50 million.
    - Files in a zip archive: 10,000. Unpacked size of gzip, zip or xlsx: 128 MB, or 200 times the packed size
      if that is more.
    - A preamble: 3,000 lines or 512 KB, unless `header_line` is set.
    """

    format: Annotated[Format, BeforeValidator(_format)] | None = Field(
        None, description="The file's format; by default found from its content."
    )
    encoding: Annotated[str, AfterValidator(_encoding)] | None = Field(
        None,
        description="The text's encoding, such as cp1250; by default found from the text and the workspace's country.",
    )
    delimiter: Annotated[str, AfterValidator(_delimiter)] | None = Field(
        None, description="What separates the cells: one character, tab or spaces."
    )
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark in numbers.")
    header_line: int | None = Field(
        None, ge=0, description="The line that names the columns, counted from 1; 0 if there is none."
    )
    last_line: int | None = Field(None, ge=1, description="The table's last line, if notes follow it.")
    missing: Texts = Field([], description="More values that mean no reading, such as -999.")
    missing_in: dict[str, Texts] = Field(
        {},
        description="The same by column. An empty list says that numbers such as -999 are readings there.",
    )
    sheet: str | None = Field(
        None, description="A workbook's sheet, or the number of a page's table; by default the largest."
    )
    member: str | None = Field(None, description="The files to read in a zip archive: a name or a pattern.")
    split_units: bool = Field(
        False, description="Name a column headed `Level (m)` just Level. Its unit is kept with it either way."
    )
    records: str | None = Field(
        None,
        description="Where the rows are: a JMESPath expression in JSON, an element's name or path in XML.",
    )
    headings: str | None = Field(
        None,
        description="In JSON whose records hold their values as a list: where the names of those values are.",
    )
    carry: Texts = Field(
        [],
        description="Labels of the file, or fields of the objects around the records, to copy into each row.",
    )
