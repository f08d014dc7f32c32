"""The blocks registered in a workspace. No other program can run as a step."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from core.datasets.blocks.entry_point import find_program, resolve_command
from core.datasets.blocks.manifest import BlockMode, Manifest, read_manifest
from core.datasets.blocks.own_files import is_script, own_files
from core.datasets.numbering import pick
from core.errors import NotFound, RequestError, suggest
from core.workspace import Workspace
from store import blocks
from store.tables.blocks import BlockRow


@dataclass(frozen=True)
class RegisteredBlock:
    id: int
    name: str
    folder: Path
    command: list[str]
    manifest: Manifest
    secrets: list[str]
    """The secrets that it needs whatever its parameters, each given in the variable of the same name."""
    chosen_mode: BlockMode | None
    uses: list[str]
    """Patterns of files that count as its own, though its script does not name them."""
    interpreter: str | None

    @cached_property
    def mode(self) -> BlockMode:
        return self.chosen_mode or self.manifest.mode or self._mode_of_code()

    def files(self, settings: Iterable[str] = ()) -> list[str]:
        """Its own, by their paths in its folder. A step's `settings` may name more, such as a model."""
        matched = (path for pattern in self.uses for path in self.folder.glob(pattern))
        found = (file for path in matched for file in (path, *path.rglob("*")) if file.is_file())
        used = (str(file.relative_to(self.folder)) for file in found if "__pycache__" not in file.parts)
        return sorted({*own_files(self.folder, self.command, settings), *used})

    def _mode_of_code(self) -> BlockMode:
        scripts = (self.folder / name for name in self.files() if is_script(name))
        text = b" ".join([*map(os.fsencode, self.command), *(path.read_bytes() for path in scripts)])
        mentions = {
            BlockMode.FILE: (b"--in-file", b"{in_file}"),
            BlockMode.DIRECTORY: (b"--in-directory", b"{in_dir}"),
        }
        modes = [mode for mode, words in mentions.items() if any(word in text for word in words)]
        if len(modes) > 1:
            raise RequestError(
                f"The block in {self.folder} mentions both --in-file and --in-directory.",
                "Say which it takes, with --mode file or --mode directory.",
            )
        return modes[0] if modes else BlockMode.STANDALONE


def load_block(row: BlockRow) -> RegisteredBlock:
    folder = Path(row.folder)
    if not folder.is_dir():
        raise NotFound(f"There is no folder {folder}.", f"Register the block {row.name} from where it is.")
    manifest = read_manifest(folder)
    command = resolve_command(folder, row.command, row.interpreter)
    secrets = [*(manifest.info.required_env_variables or []), *row.secrets]
    mode = BlockMode(row.mode) if row.mode else None
    interpreter = row.interpreter and find_program(folder, row.interpreter)
    return RegisteredBlock(row.id, row.name, folder, command, manifest, secrets, mode, row.uses, interpreter)


def find_registered(workspace: Workspace, name_or_id: str | int) -> BlockRow:
    with workspace.store.read() as db:
        known = blocks.every(db)
    row = pick(known, name_or_id)
    if row is None:
        option = "--id" if str(name_or_id).isdigit() else "--name"
        add = f"Register it with: pipedeck block add DIR {option} {name_or_id}"
        hint = f"{suggest(str(name_or_id), (each.name for each in known))} {add}".strip()
        raise NotFound(f"There is no block {name_or_id}.", hint)
    return row
