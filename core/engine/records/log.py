"""A run's log: a JSON text sequence (RFC 7464), each line written whole as it happens, so that a kill loses none."""

import json
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from pathlib import Path

from core.system.privacy import private_file

_FILE = "log.json-seq"
_START = b"\x1e"
LONGEST_MESSAGE = 20_000


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


@dataclass(frozen=True)
class LogLine:
    at: datetime
    level: LogLevel
    step: str
    """The step's id, or empty for the run as a whole."""
    message: str


def append_log(run_folder: Path, line: LogLine) -> None:
    fields = [line.at.isoformat(), line.level, line.step, line.message[:LONGEST_MESSAGE]]
    with private_file(run_folder / _FILE).open("ab", buffering=0) as file:
        file.write(_START + json.dumps(fields).encode() + b"\n")


def read_log(run_folder: Path, offset: int = 0) -> tuple[list[LogLine], int]:
    """The whole lines from a byte offset on, and the offset at which to go on."""
    try:
        with (run_folder / _FILE).open("rb") as file:
            file.seek(offset)
            *whole, unfinished = file.read().split(b"\n")
            offset = file.tell() - len(unfinished)
    except FileNotFoundError:
        return [], offset
    return [_parse(line) for line in whole], offset


def _parse(line: bytes) -> LogLine:
    # A full disk can leave the start of one line in front of the next.
    at, level, step, message = json.loads(line.rpartition(_START)[2])
    return LogLine(datetime.fromisoformat(at), LogLevel(level), step, message)
