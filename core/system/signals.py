"""What a process does when it is asked to end."""

import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any


def stopped_by_signals(stop: Callable[[], None]) -> AbstractContextManager[None]:
    """Ctrl+C, `kill` and a closed terminal each call `stop`."""
    numbers = [signal.SIGTERM, signal.SIGINT]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup has the process ignore it.
        numbers.append(signal.SIGHUP)
    return _handling(numbers, lambda *_: stop())


def interrupted_by_kill() -> AbstractContextManager[None]:
    """`kill` raises KeyboardInterrupt, as Ctrl+C does."""
    return _handling([signal.SIGTERM], signal.default_int_handler)


def exiting_on_hangup() -> AbstractContextManager[None]:
    """`kill` and a closed terminal raise SystemExit, so that the process tidies up."""
    numbers = [signal.SIGHUP, signal.SIGTERM]

    def leave(number: int, _frame: object) -> None:
        for other in numbers:  # A shell and its terminal each send a signal.
            signal.signal(other, signal.SIG_IGN)
        sys.exit(128 + number)

    return _handling(numbers, leave)


@contextmanager
def _handling(numbers: Sequence[int], handler: Callable[[int, Any], object]) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, usual in before.items():
            signal.signal(number, usual)
