"""The settings of `read_files`."""

from dataclasses import replace
from pathlib import PurePosixPath
from typing import Annotated, ClassVar

from pydantic import Field, field_validator

from core.connections.files.listing import is_pattern, part_names
from core.connections.files.logins import FileLogins, check_server, without_login
from core.connections.model import Connected
from core.engine.traits import KeyRule, Reads, Traits
from core.formats.grid.layout import STATION_COLUMNS
from core.formats.settings import ReaderSettings
from core.formats.values.columns import Type
from core.intake.typed_source import TypedSource
from core.roles import Role

_NOT_TOA5 = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".geojson", ".xml", ".xlsx", ".parquet")


class ReadFilesSettings(FileLogins, ReaderSettings, TypedSource, Connected):
    kinds: ClassVar[tuple[str, ...]] = ("sftp", "ftp", "s3")

    path: Annotated[str, Role.ADDRESS, Role.PICKED] = Field(
        title="Files",
        description="A file, a folder or a pattern such as data/{station}_*.csv; local, or on "
        "sftp://, ftp://, ftps:// or s3://.",
    )
    incremental: bool | None = Field(
        None, description="Read only what is new. By default it does, unless a later step needs every row."
    )
    file_column: str | None = Field(None, description="A column to add, with each row's file.")

    @field_validator("path")
    @classmethod
    def _reachable(cls, path: str) -> str:
        if path.startswith(("http://", "https://")):
            raise ValueError("is a web address, which read_http reads from")
        check_server(path)
        if not all(name.isidentifier() for name in part_names(path)):
            raise ValueError("has a {name} that starts with a digit")
        return path

    @property
    def address(self) -> str:
        return without_login(self.path)

    @property
    def traits(self) -> Traits:
        may_be_timed = self._may_have_time or self.path.lower().endswith(".csv")  # People rename TOA5 files.
        traits = super().traits
        assert traits.history
        return replace(
            traits,
            address=self.address,
            key=KeyRule.MAKES if may_be_timed or self.key else KeyRule.DROPS,
            reads={True: Reads.NEW, False: Reads.ALL, None: Reads.EITHER}[self.incremental],
            may_overlap=is_pattern(self.path) or PurePosixPath(self.path).suffix.lower() in ("", ".zip"),
            has_window=self._may_have_time,
            has_time=bool(self.time) or ".dat" in self.path.lower(),
            history=traits.history._replace(
                names_series=traits.history.names_series or bool(part_names(self.path)),
                incidental=(self.file_column,) if self.file_column else (),
            ),
        )

    @property
    def _may_have_time(self) -> bool:
        """TOA5 files have a time without being told, and only a path's ending can rule them out."""
        return bool(self.time) or not self.path.lower().rstrip("*").endswith(_NOT_TOA5)

    def with_defaults(self, names_station: bool) -> "ReadFilesSettings":
        """Fill in what the path says of the series, and what a TOA5 header says of it and of the time."""
        labels = part_names(self.path) or (list(STATION_COLUMNS) if names_station and not self.series else [])
        defaults = {
            "time": self.time or (["TIMESTAMP"] if names_station else []),
            "series": self.series or labels,
            "types": dict.fromkeys(labels, Type.TEXT) | self.types,
        }
        return self.model_copy(update=defaults)
