"""Lets a long-lived loop outlast a full disk or a lost database, and say so once."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from core.errors import FORESEEN, explain

log = logging.getLogger(__name__)


class ErrorLog:
    def __init__(self) -> None:
        self._current: str | None = None

    @contextmanager
    def log_once(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            failure = explain(error)
            if failure.message != self._current:
                log.error("%s %s", failure.message, failure.hint, exc_info=not isinstance(error, FORESEEN))
            self._current = failure.message
        else:
            if self._current:
                log.info("Working again, after: %s", self._current)
            self._current = None
