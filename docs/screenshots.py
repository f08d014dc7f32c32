"""Remakes the pictures in docs/images from the demo: `python -m docs.screenshots`. It takes about three minutes."""

import asyncio
import re
import time
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from console.demo.stage import staged, start_all
from console.tui import text
from core.workspace import Workspace
from tests.support.console import SMALL, console

IMAGES = Path(__file__).with_name("images")
WIDE, MEDIUM = (150, 38), (110, 26)
SECONDS_OF_HISTORY = 150


def pipeline(name: str) -> list[str]:
    return [":", *name, "enter"]


PICTURES = {
    "pipelines": (WIDE, [pipeline("north-dam")]),
    "run": (WIDE, [pipeline("compare-prices"), ["l", *"j" * 12, "enter"], ["j"]]),
    "editor": (WIDE, [pipeline("compare-prices"), ["T", "e", "ctrl+t", "j", "enter"]]),
    "sensors": (SMALL, [["3"]]),
    "chart": (MEDIUM, [["3"], ["enter"]]),
    "incident": (SMALL, [["4"], ["/", *"secret", "enter"]]),
}


async def take(workspace: Workspace, name: str) -> None:
    size, moves = PICTURES[name]
    async with console(workspace, size) as operator:
        for keys in moves:
            await operator.press(*keys)
        picture = operator.app.export_screenshot(title="pipedeck", simplify=True)
    # Rich links to a font on the web, which a page's picture may not load.
    picture = re.sub(r"\s*@font-face \{.*?\}", "", picture, flags=re.DOTALL)
    picture = picture.replace("Fira Code", "DejaVu Sans Mono, Menlo, Consolas")
    picture = picture.replace("font-size: 20px", "font-size: 20.26px")  # At which these fonts fill a cell.
    picture = picture.replace("<svg ", '<svg xml:space="preserve" ', 1)
    (IMAGES / f"{name}.svg").write_text(picture, encoding="utf-8")


def main() -> None:
    IMAGES.mkdir(exist_ok=True)
    with staged() as (workspace, names), ExitStack() as patches:
        root = str(workspace.home.parent)
        for name in ("one_line", "plain"):  # All outside text passes these, so no picture shows a local path.
            spell = getattr(text, name)
            patches.enter_context(
                patch.object(text, name, lambda raw, spell=spell: spell(raw.replace(root, "")))
            )
        start_all(workspace, names)
        time.sleep(SECONDS_OF_HISTORY)
        for name in PICTURES:
            asyncio.run(take(workspace, name))


if __name__ == "__main__":
    main()
