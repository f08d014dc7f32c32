"""The errors that reach users. Each says what happened and what to try."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches

from store.errors import StoreError


class PipedeckError(Exception):
    """The work failed. Failures with the same `cause` (`secret:NAME`, `host:NAME`, `disk`) are one incident."""

    def __init__(self, message: str, hint: str = "", cause: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.cause = cause

    @property
    def with_hint(self) -> str:
        return f"{self.message} {self.hint}".strip()


class TooManyRejects(PipedeckError):
    """So many that the pipeline is at fault, and not the rows."""


class RequestError(PipedeckError):
    """The request was wrong, and nothing was changed."""


class NotFound(RequestError):
    """The request names something that does not exist."""


class Conflict(RequestError):
    """The request clashes with what is stored or running."""


class Withdrawn(RequestError):
    """Settings that an earlier version took. A saved pipeline with them opens, but cannot run or be saved."""


class Stopped(Exception):
    """The run was asked to stop, or no longer holds its lease."""


FORESEEN = (PipedeckError, StoreError, OSError)
"""Failures that `explain` has words for. Any other is a fault in pipedeck."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Offer the nearest known name, or list them when none is near."""
    names = {candidate.casefold(): candidate for candidate in known}
    if nearest := get_close_matches(name.casefold(), names, n=1):
        return f"Did you mean {names[nearest[0]]}?"
    listed = list(names.values())
    if not listed:
        return ""
    return f"Choose from: {', '.join(listed[:40])}{', …' if len(listed) > 40 else '.'}"


def explain(error: BaseException) -> PipedeckError:
    """Put any failure into words for a user."""
    match error:
        case PipedeckError():
            return error
        case StoreError():
            return PipedeckError(error.message, error.hint, error.cause)
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return PipedeckError(
                "The disk is full.", "Free some space; the next run catches up.", cause="disk"
            )
        case OSError(strerror=str(reason), filename=name) if name:
            return PipedeckError(f"Cannot use {name}: {reason}.", "Check the path and its permissions.")
        case OSError(strerror=str(reason)):
            return PipedeckError(
                f"A file could not be read or written: {reason}.", "Check the disk and its mount."
            )
        case MemoryError():
            return PipedeckError("There was not enough memory.", "Free some, or work on fewer rows at once.")
    return PipedeckError(
        f"Unexpected {type(error).__name__}: {error}", "This may be a fault in pipedeck; please report it."
    )


def is_outage(error: BaseException) -> bool:
    """Whether something outside has failed, so that the rows at hand are not to blame."""
    return isinstance(error, OSError) or bool(explain(error).cause)
