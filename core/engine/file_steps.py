"""What the steps that know the file formats do for the console, outside a run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa


class Sampled:
    """A base class of the source whose settings can be tried on a file of this machine."""

    @classmethod
    def for_file(cls, name: str) -> dict[str, Any]:
        """The least that it needs to be told, to read the file with this name."""
        raise NotImplementedError

    @classmethod
    def local_path(cls, settings: Mapping[str, Any]) -> str:
        """What settings that may still be incomplete would read. Empty unless that is on this machine."""
        raise NotImplementedError


class Exporting:
    """A base class of the target that can write rows to a file."""

    @classmethod
    def export(cls, rows: pa.Table, path: Path) -> None:
        raise NotImplementedError
