"""Finds the command that starts a block, and makes it work without the block's container."""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from core.errors import RequestError

_RUNNERS = {".py": "python3", ".sh": "sh", ".js": "node", ".r": "Rscript", ".rb": "ruby", ".pl": "perl"}
_PYTHON = re.compile(r"python[\d.]*")
_GIVE_COMMAND = "Give the command, as in: pipedeck block add DIR -- python3 script.py"


def resolve_command(folder: Path, given: Sequence[str], interpreter: str | None) -> list[str]:
    program, *arguments = given or _from_dockerfile(folder) or _only_script(folder)
    if interpreter and _can_run(interpreter, folder, program):
        is_script = (folder / program).is_file() and not _is_python(program)
        return [find_program(folder, interpreter), *([program] if is_script else []), *arguments]
    if _PYTHON.fullmatch(program):
        return [_python(folder, program), *arguments]
    script = folder / program
    if script.is_file() and not os.access(script, os.X_OK):
        # An image would have run `chmod +x`; a checkout or an unpacked archive often has not.
        return resolve_command(folder, [*_runner(script), program, *arguments], None)
    return [find_program(folder, program), *arguments]


def _can_run(interpreter: str, folder: Path, program: str) -> bool:
    """Python takes the place only of Python. A shell script finds it first on its PATH."""
    if not _is_python(interpreter) or _is_python(program) or program.lower().endswith(".py"):
        return True
    return (folder / program).is_file() and any(map(_is_python, _shebang(folder / program)))


def _is_python(program: str) -> bool:
    return bool(_PYTHON.fullmatch(Path(program).name))


def split_words(text: str, called: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise RequestError(f"Cannot split {called} into words: {error}.", "Check the quotes.") from None


def _from_dockerfile(folder: Path) -> list[str]:
    path = folder / "Dockerfile"
    if not path.is_file():
        return []
    text = re.sub(r"\\[ \t]*\n", " ", path.read_text("utf-8-sig", errors="replace"))
    for instruction in ("ENTRYPOINT", "CMD"):
        if lines := re.findall(rf"^[ \t]*{instruction}[ \t]+(.+)$", text, re.IGNORECASE | re.MULTILINE):
            try:
                words = [str(word) for word in json.loads(lines[-1])]
            except (ValueError, TypeError):
                words = split_words(lines[-1], f"the {instruction} of {path}")
            return [_out_of_image(folder, word) for word in words]
    return []


def _out_of_image(folder: Path, word: str) -> str:
    """`/app/run.sh` in the image is `run.sh` in the block's folder."""
    if not word.startswith("/"):
        return word
    parts = PurePosixPath(word).parts
    inside = (folder.joinpath(*parts[start:]) for start in range(1, len(parts)))
    found = next((path for path in inside if path.is_file()), None)
    if found:
        return str(found)
    return parts[-1] if _PYTHON.fullmatch(parts[-1]) else word


def _only_script(folder: Path) -> list[str]:
    scripts = [path for path in folder.iterdir() if path.suffix.lower() in _RUNNERS]
    if len(scripts) != 1:
        raise RequestError(
            f"{folder} has no Dockerfile with an ENTRYPOINT, and not just one script.", _GIVE_COMMAND
        )
    return [*_runner(scripts[0]), scripts[0].name]


def _shebang(script: Path) -> list[str]:
    with script.open(encoding="utf-8-sig", errors="replace") as file:
        first = file.readline(200)
    return first[2:].split() if first.startswith("#!") else []


def _runner(script: Path) -> list[str]:
    if words := _shebang(script):
        return [word for word in words[1:] if word != "-S"] if Path(words[0]).name == "env" else words
    if script.suffix.lower() not in _RUNNERS:
        raise RequestError(f"{script} is not executable.", _GIVE_COMMAND)
    return [_RUNNERS[script.suffix.lower()]]


def _python(folder: Path, program: str) -> str:
    own = (folder / name / "bin" / "python" for name in (".venv", "venv"))
    found = next((str(path) for path in own if path.exists()), None)
    return found or shutil.which(program) or shutil.which("python3") or sys.executable


def find_program(folder: Path, program: str) -> str:
    # Never resolved: a virtual environment's python is a link, and works only under its own name.
    found = shutil.which(folder / program) or shutil.which(program)
    if found is None:
        raise RequestError(
            f"The block in {folder} needs the program {program}, which was not found.",
            "A relative path starts at the block's folder."
            if os.sep in program and not program.startswith(os.sep)
            else "Install it, or register the block again with --interpreter.",
        )
    return os.path.abspath(found)  # noqa: PTH100
