"""Reads a password or a key in a way that keeps it out of the shell's history."""

import sys

import typer

from core.errors import RequestError

_MOST_BYTES = 400_004
"""More than the longest secret, so that a longer one is refused and not cut."""


def read_hidden(name: str, one_line: bool = False) -> str:
    """From a hidden prompt, or else from standard input."""
    if sys.stdin.isatty():
        return str(typer.prompt(f"Value of {name} (hidden)", hide_input=True, err=True))
    stream = typer.get_binary_stream("stdin")
    try:
        return (stream.readline if one_line else stream.read)(_MOST_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise RequestError(
            "The value is not UTF-8 text.", "Save it as UTF-8, or encode it as base64."
        ) from error
