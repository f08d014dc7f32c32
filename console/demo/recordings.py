"""The recordings example, with devices that go on recording and one file that is corrupt."""

import runpy
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from console.demo import EXAMPLES
from console.demo.repeating import repeating
from core.operations.authoring.documents import read_file
from core.operations.data.blocks import add_block
from core.operations.values import Document
from core.workspace import Workspace

_FIRST_RECORDINGS = 30
_RECORDING_SECONDS = 20


@contextmanager
def scene(workspace: Workspace, folder: Path) -> Iterator[list[Document]]:
    home = shutil.copytree(
        EXAMPLES / "recordings", folder / "recordings", ignore=shutil.ignore_patterns("incoming", "export")
    )
    record = runpy.run_path(str(home / "record.py"))["record"]
    record(home / "incoming", _FIRST_RECORDINGS)
    (home / "incoming/device-2/003.wav").write_text("The card was pulled out too early.")
    add_block(workspace, home / "blocks/check", interpreter=sys.executable)
    add_block(
        workspace,
        home / "blocks/resample",
        command=[sys.executable, "resample.py", "{in_file}", "{out_dir}", "{rate}"],
    )
    with repeating(lambda: record(home / "incoming", 2), _RECORDING_SECONDS):
        yield [written.document | {"every": "1m"} for written in read_file(home / "pipeline.yaml")]
