"""Which files of a folder make up a block: those that its command names, and those that they name in turn.

So data, logs, checkpoints and other scripts in the folder do not make it look edited.
"""

import ast
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from core.datasets.blocks.manifest import PARAMETERS_FILE

_BUILD_FILES = {"Dockerfile", PARAMETERS_FILE, "requirements.txt", "package.json", "pyproject.toml"}
_SCRIPTS = {".py", ".sh", ".js", ".mjs", ".ts", ".r", ".rb", ".pl", ".jl", ".m"}
_BINARIES = {".jar", ".so", ".onnx", ".tflite", ".pt", ".h5"}
_OTHER_INPUTS = {
    ".pth",
    ".ckpt",
    ".safetensors",
    ".keras",
    ".joblib",
    ".yaml",
    ".yml",
    ".toml",
    ".ini",
    ".cfg",
}
_NOT_CODE = {"node_modules", "venv", "site-packages", "__pycache__"}
_WORD = re.compile(r"[\w./-]+")
_COMMENT = re.compile(r"^\s*(#|//|%).*", re.MULTILINE)


def own_files(folder: Path, command: Sequence[str], settings: Iterable[str]) -> list[str]:
    candidates = set(_walk(folder, _SCRIPTS | _BINARIES | _OTHER_INPUTS))
    own = _in_command(folder, command) | _mentioned(" ".join([*command[1:], *settings]), candidates)
    unread = list(own)
    while unread:
        found = _used_by(folder / unread.pop(), candidates) - own
        own |= found
        unread += found
    return sorted(own | {name for name in _BUILD_FILES if (folder / name).is_file()})


def all_code(folder: Path, command: Iterable[str]) -> list[str]:
    """What made up a block in 0.1, whose results stand while none of this changes."""
    return sorted({*_walk(folder, _SCRIPTS | _BINARIES), *_in_command(folder, command)})


def is_script(name: str) -> bool:
    return _suffix(name) in _SCRIPTS | {""} and name not in _BUILD_FILES


def _in_command(folder: Path, words: Iterable[str]) -> set[str]:
    paths = {os.path.normpath(folder / word) for word in words}
    # Unlike Path.is_file, this takes a word that is too long for a file's name.
    inside = (path for path in paths if path.startswith(f"{folder}/") and os.path.isfile(path))  # noqa: PTH113
    names = (Path(path).relative_to(folder) for path in inside)
    return {str(name) for name in names if not any(map(_is_passed_over, name.parts[:-1]))}


def _used_by(path: Path, candidates: set[str]) -> set[str]:
    if not is_script(path.name):
        return set()
    text = path.read_text("utf-8-sig", errors="replace")
    if _suffix(path.name) == ".py" and (parsed := _of_python(text)):
        texts, modules = parsed
        return _named(candidates, set(_WORD.findall(" ".join(texts)))) | _imported(candidates, modules)
    return _mentioned(_COMMENT.sub("", text), candidates)


def _mentioned(text: str, candidates: set[str]) -> set[str]:
    words = set(_WORD.findall(text))
    modules = re.findall(r"(?:-m|import|from|require|use|using)[\s('\"]+([\w./-]+)", text)
    found = _named(candidates, words) | _imported(candidates, modules)
    # MATLAB calls a file by its bare name.
    return found | {name for name in candidates if _suffix(name) == ".m" and Path(name).stem in words}


def _of_python(text: str) -> tuple[list[str], list[str]] | None:
    """Its texts but for docstrings, and the modules that it imports. None if this Python cannot parse it."""
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError):
        return None
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = (node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)
    texts = [value for value in constants if isinstance(value, str)]
    modules = []
    for node in nodes:
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules += [f"{node.module or ''}.{alias.name}" for alias in node.names]
    is_dynamic = "import_module" in text or "__import__" in text
    return texts, [*modules, *texts] if is_dynamic else modules


def _named(candidates: set[str], words: set[str]) -> set[str]:
    """A file counts if its name is mentioned. So does a model in a folder that is mentioned by itself."""
    paths = [PurePosixPath(word) for word in words]
    names = {path.name for path in paths}
    return {
        name
        for name in candidates
        if Path(name).name in names or (not is_script(name) and Path(name).parent.name in names - {""})
    }


def _imported(candidates: set[str], modules: Iterable[str]) -> set[str]:
    """`tools.audio` may be `tools/audio.py` or `tools/__init__.py`, in any folder on the script's path."""
    parts = {part for module in modules for part in re.split(r"[./]", module)}

    def module_of(name: str) -> str:
        path = Path(name)
        stem = path.name.partition(".")[0]
        return path.parent.name if stem in ("__init__", "__main__", "index") else stem

    return {
        name for name in candidates if _suffix(name) in _SCRIPTS | {".so"} and module_of(name) in parts - {""}
    }


def _walk(folder: Path, suffixes: set[str]) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not _is_passed_over(name)]
        prefix = "" if parent == str(folder) else f"{os.path.relpath(parent, folder)}/"
        wanted = (name for name in names if name in _BUILD_FILES or _suffix(name) in suffixes)
        yield from (prefix + name for name in wanted if Path(parent, name).is_file())


def _is_passed_over(folder: str) -> bool:
    return folder.startswith(".") or folder in _NOT_CODE


def _suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()  # noqa: PTH122
