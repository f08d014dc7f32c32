"""Writing rows to a file outside a run."""

from pathlib import Path

import pyarrow as pa


class Exporting:
    """A base class of the target that knows the file formats."""

    @classmethod
    def export(cls, rows: pa.Table, path: Path) -> None:
        raise NotImplementedError
