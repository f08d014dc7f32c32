"""A target that declares nothing, and so must be taken for one that doubles what it is given twice."""

from pydantic import Field

from core.engine.step import Target, Writer
from core.roles import Credential
from core.tables.counts import Counts


class WriteLines(Target):
    """Add a line to a file for each row."""

    file: str = Field(description="The file that gets the lines.")
    word: Credential = Field("", description="What opens the file.")

    def open(self, run):
        return _LineWriter(run.path(self.file))


class _LineWriter(Writer):
    def __init__(self, path):
        self._path = path

    def write(self, table):
        with self._path.open("a") as file:
            file.writelines(f"{row['at']:%H}\n" for row in table.records())
        return Counts(new=len(table))
