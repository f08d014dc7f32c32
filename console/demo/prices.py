"""The price comparison example, with its shops on a free port."""

import runpy
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from console.demo import EXAMPLES
from console.demo.loopback import Call, Reply, serving
from core.operations.authoring.documents import read_file
from core.operations.values import Document
from core.workspace import Workspace


@contextmanager
def scene(workspace: Workspace, folder: Path) -> Iterator[list[Document]]:
    home = shutil.copytree(
        EXAMPLES / "prices", folder / "prices", ignore=shutil.ignore_patterns("prices.*", "images")
    )
    shops = runpy.run_path(str(home / "shops.py"))

    def answer(call: Call) -> Reply:
        status, kind, content = shops["answer"](call.path, call.query)
        return Reply(content, status, {"Content-Type": kind})

    with serving(answer) as address:
        pipeline = home / "pipeline.yaml"
        pipeline.write_text(pipeline.read_text().replace(f"http://127.0.0.1:{shops['PORT']}", address))
        yield [written.document for written in read_file(pipeline)]
