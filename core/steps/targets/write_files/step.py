import re
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Literal, Self

import pyarrow as pa
from pydantic import Field, field_validator, model_validator

from core.engine.context import StepRun
from core.engine.exporting import Exporting
from core.engine.step import Writer
from core.engine.traits import Traits
from core.errors import RequestError
from core.steps.targets.write_files.file_format import FileFormat
from core.steps.targets.write_files.parts import part_name
from core.steps.targets.write_files.writers import FolderWriter, SingleFileWriter
from core.targets.rehearsal import FileRehearsal
from core.targets.table_target import TableTarget

Format = Literal["csv", "jsonl", "parquet", "xlsx"]
BY_SUFFIX: dict[str, Format] = {
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
}
_SHEET_NAME = re.compile(r"(?!')[^\[\]:*?/\\\x00-\x1f]{1,31}(?<!')")


class WriteFiles(TableTarget, Exporting):
    """Write the rows to a CSV, JSON Lines, Parquet or Excel file, or to a folder of them.

    A file is swapped in whole once the run has succeeded. A folder gets a file for each round of new
    rows, which suits a table that keeps growing.
    """

    path: str = Field(
        min_length=1, description="A file, or a folder: a name with no extension, or with a final /."
    )
    format: Format | None = Field(None, description="By default from the name; for a folder, parquet.")
    sheet: str | None = Field(
        None,
        coerce_numbers_to_str=True,
        description="The sheet to fill. The steps that share a workbook publish together, or not at all.",
    )
    exact: bool = Field(
        False,
        description="In CSV, leave text that starts with = + - or @ as it is. Otherwise it gets an "
        "apostrophe, so that no spreadsheet runs it as a formula.",
    )

    @field_validator("path")
    @classmethod
    def _is_local(cls, path: str) -> str:
        if "://" in path or "{{" in path:
            raise ValueError("give a path on this machine, with no {{ }} in it")
        return path

    @field_validator("sheet")
    @classmethod
    def _suits_excel(cls, sheet: str | None) -> str | None:
        if sheet is not None and not _SHEET_NAME.fullmatch(sheet):
            raise ValueError(
                "a sheet's name has 1 to 31 characters, none of [ ] : * ? / \\, and no ' at either end"
            )
        return sheet

    @model_validator(mode="after")
    def _has_sheets(self) -> Self:
        if self.sheet and (self._names_folder or (self.format or BY_SUFFIX.get(self._suffix)) != "xlsx"):
            raise ValueError("only a workbook has sheets: end `path` in .xlsx, or leave `sheet` out")
        return self

    @model_validator(mode="after")
    def _has_format(self) -> Self:
        if not (self.format or self._names_folder or self._suffix in BY_SUFFIX):
            raise ValueError(
                f"{self._suffix} is not a format that can be written: end the name in .csv, .jsonl, "
                ".parquet or .xlsx, or set `format`"
            )
        return self

    @property
    def traits(self) -> Traits:
        if self.sheet:
            return replace(super().traits, address=f"{self.path}#{self.sheet.casefold()}", part_of=self.path)
        return replace(super().traits, address=self.path)

    @property
    def _suffix(self) -> str:
        return PurePath(self.path).suffix.lower()

    @property
    def _names_folder(self) -> bool:
        return self.path.endswith("/") or not self._suffix

    def open(self, run: StepRun) -> Writer:
        path = run.path(self.path).resolve()
        if self.sheet:
            from core.steps.targets.write_files.workbook import open_sheet

            return open_sheet(self, run, path, self.sheet)
        stored_as = self._file_format(run)
        if not (self._names_folder or path.is_dir()):
            return SingleFileWriter(self, run, path, stored_as)
        if self.mode == "replace":
            # Several files cannot be swapped in at once, so a replacement is one.
            return SingleFileWriter(
                self, run, path / part_name(1, stored_as.suffix), stored_as, whole_folder=True
            )
        return FolderWriter(self, run, path, stored_as)

    def rehearse(self, run: StepRun) -> Writer:
        return FileRehearsal(self, run.path(self.path).resolve())

    @classmethod
    def export(cls, rows: pa.Table, path: Path) -> None:
        if path.suffix.lower() not in BY_SUFFIX:
            raise RequestError(f"{path.name} names no format.", "End it in .csv, .jsonl, .parquet or .xlsx.")
        stored_as = cls.model_construct(use="write_files", path=str(path))._file_format(None)
        stored_as.check_size(path, rows.num_rows, rows.num_columns)
        stored = stored_as.encode(rows)
        stored_as.publish(path, stored.schema, [stored])

    def _file_format(self, run: StepRun | None) -> FileFormat:
        """Each format's libraries are loaded only by the runs that write it."""
        match self.format or BY_SUFFIX.get(self._suffix, "parquet"):
            case "csv":
                from core.steps.targets.write_files.csv_file import CsvFile

                return CsvFile(exact=self.exact)
            case "jsonl":
                from core.steps.targets.write_files.jsonl_file import JsonLinesFile

                return JsonLinesFile()
            case "xlsx":
                from core.steps.targets.write_files.xlsx_file import KEPT, XlsxFile, owner_of

                return XlsxFile(owner_of(run, self.mode) if run else KEPT)
        from core.steps.targets.write_files.parquet_file import ParquetFile

        return ParquetFile()
