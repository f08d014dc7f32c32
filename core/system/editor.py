"""Hands a file to the user's own editor."""

import os
import shlex
import subprocess
from pathlib import Path

from core.errors import PipedeckError


def edit_file(path: Path) -> None:
    """Returns when the editor ends."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        status = subprocess.call([*shlex.split(editor), str(path)])
    except (OSError, ValueError) as error:
        raise PipedeckError(f"Cannot start the editor {editor}.", "Set VISUAL or EDITOR to one.") from error
    if status:
        raise PipedeckError(f"The editor ended with status {status}, so nothing was saved.")
