import posixpath
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from typing import Annotated, ClassVar, Literal, Self

import pyarrow as pa
from pydantic import Field, field_validator, model_validator

from core.connections.files.logins import FileLogins, check_server, without_login
from core.connections.files.remote import Remote
from core.connections.files.storage import Storage
from core.connections.model import Connected
from core.engine.connecting import caller_for
from core.engine.context import StepRun
from core.engine.file_steps import Exporting
from core.engine.step import Writer
from core.engine.traits import Repeat, Traits
from core.errors import RequestError
from core.roles import Role
from core.steps.targets.write_files.dated_path import OF_THE_RUN, DatedPath, check_names
from core.steps.targets.write_files.file_format import FileFormat
from core.steps.targets.write_files.mirror import Mirror, MirroredWriter, ServerRehearsal
from core.steps.targets.write_files.parts import part_name
from core.steps.targets.write_files.routing import RoutingWriter
from core.steps.targets.write_files.writers import FolderWriter, SingleFileWriter
from core.targets.rehearsal import FileRehearsal
from core.targets.table_target import TableTarget
from core.templates import PLACEHOLDER, names_in

Format = Literal["csv", "jsonl", "parquet", "xlsx"]
BY_SUFFIX: dict[str, Format] = {
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
}
_SHEET_NAME = re.compile(r"(?!')[^\[\]:*?/\\\x00-\x1f]{1,31}(?<!')")


class WriteFiles(FileLogins, TableTarget, Connected, Exporting):
    """Write the rows to a CSV, JSON Lines, Parquet or Excel file, or to a folder of them.

    A file is swapped in whole once the run has succeeded. A folder gets a file for each round of new
    rows, which suits a table that keeps growing. A name with {{ date }} in it gives a file for each day.

    - Rows keep the order in which they first arrived, and a file keeps its mode and group. Stored rows are
      matched as they are spelled there, so a file whose times a spreadsheet has spelled anew is refused.
    - A folder's files are named like `part-00000001.parquet`, and its other files are never touched. A
      changed row is changed in its part, and a replacement is one part. Only the parts whose times overlap a
      round are read. Rows that come in no order of time take 12 bytes of memory for each stored row near
      them.
    - In a path, {{ date }}, {{ year }}, {{ month }}, {{ day }}, {{ hour }} and {{ %Y%m%d }} stand for each
      row's time in the workspace's zone; with `replace`, or a key without the time, for the run's.
      {{ today }} and {{ now }} stand for the run's time, so after a crash a row may be in two files.
    - A file on a server is fetched, merged, uploaded as `NAME.part` and renamed. An S3 object appears whole
      by itself, and holds up to 5 GB. A folder on a server keeps a copy in the workspace's `cache`.

    **Formats**

    - CSV is UTF-8, with commas and ISO 8601 times in UTC. Text that starts with a tab or a carriage return
      gets an apostrophe too. A file with a row of over 8 MB can only be replaced.
    - In JSON Lines, lists and objects stay nested.
    - Parquet has Snappy compression. A part that was written before a column was added or widened keeps its
      own columns, so read a folder with DuckDB's `union_by_name` or the like.
    - An xlsx sheet holds 1,048,575 rows, and 32,767 characters a cell; more is an error. Text is always a
      text cell. Exact numbers of over 15 digits, and times finer than a millisecond or before March 1900,
      become text.
    - A rewrite of a workbook keeps no styles, and one with formulas can only be replaced. Other pipelines'
      sheets are kept, but a workbook with a sheet that a person added is refused.
    """

    kinds: ClassVar[tuple[str, ...]] = ("sftp", "ftp", "s3")

    path: Annotated[str, Role.ADDRESS, Role.PICKED] = Field(
        min_length=1,
        description="A file, or a folder: a name with no extension, or with a final /. Local, or on sftp://, "
        "ftp://, ftps:// or s3://.",
    )
    format: Format | None = Field(None, description="By default from the name; for a folder, parquet.")
    sheet: str | None = Field(
        None,
        coerce_numbers_to_str=True,
        description="The sheet to fill. The steps that share a workbook publish together, or not at all.",
    )
    partial: bool = Field(
        False,
        description="For a sheet that is replaced: when a step fails, put the rows that did come in "
        "NAME.partial.xlsx, behind a sheet that says what failed. The next whole workbook deletes it.",
    )
    exact: bool = Field(
        False,
        description="In CSV, leave text that starts with = + - or @ as it is. Otherwise it gets an "
        "apostrophe, so that no spreadsheet runs it as a formula.",
    )

    @field_validator("path")
    @classmethod
    def _is_reachable(cls, path: str) -> str:
        check_server(path)
        check_names(_below_server(path))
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
    def _may_be_partial(self) -> Self:
        if self.partial and not (self.sheet and self.mode == "replace"):
            raise ValueError("`partial` needs a `sheet` and `mode: replace`")
        if self.partial and ("://" in self.path or self._dates):
            raise ValueError("`partial` needs a local path with no date in it")
        return self

    @model_validator(mode="after")
    def _has_format(self) -> Self:
        if not (self.format or self._names_folder or self._suffix in BY_SUFFIX):
            raise ValueError(
                f"{self._suffix} is not a format that can be written: end the name in .csv, .jsonl, "
                ".parquet or .xlsx, or set `format`"
            )
        return self

    @model_validator(mode="after")
    def _dates_a_file(self) -> Self:
        if self._dates and self._names_folder:
            raise ValueError("a path with a date ends in a file's name, as in {{ date }}/levels.csv")
        return self

    @property
    def traits(self) -> Traits:
        traits, address = super().traits, without_login(self.path)
        if self._dates:
            on_repeat = (
                Repeat.DOUBLES
                if self._dates & OF_THE_RUN.keys() and self.mode != "replace"
                else traits.on_repeat
            )
            traits = replace(traits, can_delete=False, on_repeat=on_repeat)
        if self.sheet:
            return replace(traits, address=f"{address}#{self.sheet.casefold()}", part_of=address)
        return replace(traits, address=address)

    @property
    def _dates(self) -> set[str]:
        return set(names_in(_below_server(self.path)))

    @property
    def _suffix(self) -> str:
        return PurePath(PLACEHOLDER.sub("0", _below_server(self.path))).suffix.lower()

    @property
    def _names_folder(self) -> bool:
        return self.path.endswith("/") or not self._suffix

    def open(self, run: StepRun) -> Writer:
        if "://" in self.path:
            server, path = self._reach_server(run)
            return RoutingWriter(self, server, _dated(path, run), partial(self._remote_writer, run, server))
        if self._dates:
            return RoutingWriter(self, Storage(), _dated(self.path, run), partial(self._local_writer, run))
        return self._local_writer(run, self.path)

    def rehearse(self, run: StepRun) -> Writer:
        if "://" in self.path:
            return ServerRehearsal(self, partial(self._reach_server, run))
        return FileRehearsal(self, run.path(_dated(self.path, run).of_the_run()).resolve())

    @property
    def takes_partial(self) -> bool:
        return self.partial

    def publish_partial(self, run: StepRun, failures: Mapping[str, str]) -> None:
        if workbook := run.shared.get(run.path(self.path).resolve()):
            workbook.publish_partial(run, failures)

    def _reach_server(self, run: StepRun) -> tuple[Remote, str]:
        server, start, below = self.locate(self.path, caller_for(run))
        assert isinstance(server, Remote)
        return server, posixpath.join(start, below)

    def _remote_writer(self, run: StepRun, server: Remote, path: str) -> Writer:
        mirror = Mirror(server, path, self._names_folder, run)
        return MirroredWriter(mirror, self._local_writer(run, str(mirror.local)))

    def _local_writer(self, run: StepRun, written: str) -> Writer:
        path = run.path(written).resolve()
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


def _below_server(path: str) -> str:
    return path.partition("://")[2].partition("/")[2] if "://" in path else path


def _dated(path: str, run: StepRun) -> DatedPath:
    return DatedPath(path, run.started, run.zone)
