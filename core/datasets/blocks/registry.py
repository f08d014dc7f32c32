"""The blocks registered in a workspace. No other program can run as a step."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from core.datasets.blocks.entry_point import resolve_command
from core.datasets.blocks.manifest import PARAMETERS_FILE, BlockMode, Manifest, read_manifest
from core.datasets.items import describe_files, digest_of
from core.datasets.numbering import pick
from core.errors import NotFound, RequestError, suggest
from core.workspace import Workspace
from store import blocks
from store.tables.blocks import BlockRow

# Only these count as the block itself, so that data and logs in its folder do not make it look edited.
_CODE_FILES = {"Dockerfile", PARAMETERS_FILE, "requirements.txt", "package.json", "pyproject.toml"}
_CODE_SUFFIXES = {".py", ".sh", ".js", ".mjs", ".ts", ".r", ".rb", ".pl", ".jl", ".m", ".jar", ".so"}
_MODEL_SUFFIXES = {".onnx", ".tflite", ".pt", ".h5"}
_NOT_CODE = {"node_modules", "venv", "site-packages", "__pycache__"}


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

    @cached_property
    def mode(self) -> BlockMode:
        return self.chosen_mode or self.manifest.mode or self._mode_of_code()

    def fingerprint(self) -> str:
        """Changes when the block's code does."""
        return digest_of(self.mode, self.command[1:], describe_files(self.folder, self._code()))

    def _mode_of_code(self) -> BlockMode:
        scripts = (self.folder / name for name in self._code() if Path(name).suffix not in _MODEL_SUFFIXES)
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

    def _code(self) -> list[str]:
        named = {os.path.normpath(self.folder / word) for word in self.command}
        found = []
        for parent, folders, names in os.walk(self.folder):
            folders[:] = [name for name in folders if not name.startswith(".") and name not in _NOT_CODE]
            paths = (Path(parent, name) for name in names)
            found += [path for path in paths if (_is_code(path) or str(path) in named) and path.is_file()]
        return sorted(str(path.relative_to(self.folder)) for path in found)


def _is_code(path: Path) -> bool:
    return path.name in _CODE_FILES or path.suffix.lower() in _CODE_SUFFIXES | _MODEL_SUFFIXES


def load_block(row: BlockRow) -> RegisteredBlock:
    folder = Path(row.folder)
    if not folder.is_dir():
        raise NotFound(f"There is no folder {folder}.", f"Register the block {row.name} from where it is.")
    manifest = read_manifest(folder)
    command = resolve_command(folder, row.command, row.interpreter)
    secrets = [*(manifest.info.required_env_variables or []), *row.secrets]
    return RegisteredBlock(
        row.id, row.name, folder, command, manifest, secrets, BlockMode(row.mode) if row.mode else None
    )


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
