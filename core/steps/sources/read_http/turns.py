"""Gives each device its turn. One that fails stops only itself."""

from collections.abc import Iterator
from contextlib import contextmanager

from core.connections.failures import Obstacle, blames_login, obstacle_of
from core.connections.http.messages import Refused
from core.connections.http.network import Unanswered
from core.engine.context import StepRun
from core.engine.state import Kind
from core.errors import PipedeckError
from core.steps.sources.read_http.devices import Device
from core.words import listed

_FAILING = "failing devices"
_MOST_IN_A_ROW = 3
"""After so many with no answer, a refused login or a spent quota, asking on would take hours, and be in vain."""


class Turns:
    def __init__(self, run: StepRun, share_a_server: bool) -> None:
        self._run, self._share_a_server, self._memory = run, share_a_server, run.state[Kind.CACHE]
        self._failing = dict.fromkeys(self._memory.get(_FAILING, ()))
        """Those that failed longest ago come first."""
        self._failures: dict[str, PipedeckError] = {}
        self._devices, self._unasked, self._in_a_row = 0, 0, 0

    def order(self, devices: list[Device]) -> Iterator[Device]:
        """Devices that gave no answer go last, so they never keep the others from their turn."""
        places = {name: place for place, name in enumerate(self._failing)}
        self._devices = self._unasked = len(devices)
        for device in sorted(devices, key=lambda device: places.get(device.name, -1)):
            if self._share_a_server and self._in_a_row >= _MOST_IN_A_ROW:
                break
            self._unasked -= 1
            yield device
        if self._failing or _FAILING in self._memory:
            names = {device.name for device in devices}
            self._memory[_FAILING] = [name for name in self._failing if name in names]

    @contextmanager
    def sparing_others(self, device: Device) -> Iterator[None]:
        self._failing.pop(device.name, None)
        in_a_row, self._in_a_row = self._in_a_row, 0
        try:
            yield
        except PipedeckError as error:
            if self._devices == 1:
                raise
            self._run.log.warn(f"{device.name}: {error.message}")
            self._failures[device.name] = error
            if _may_be_the_server(error):
                self._failing[device.name], self._in_a_row = None, in_a_row + 1

    def raise_failures(self) -> None:
        if self._failures:
            first = next(iter(self._failures.values()))
            unasked = f", so {self._unasked:,} more were not asked" if self._unasked else ""
            message = f"{listed(list(self._failures))} failed, of {self._devices:,}{unasked}. {first.message}"
            raise PipedeckError(message, first.hint, first.cause)


def _may_be_the_server(error: PipedeckError) -> bool:
    is_forbidden = isinstance(error, Refused) and error.answer.status == 403
    is_busy = obstacle_of(error) is Obstacle.BUSY
    return isinstance(error, Unanswered) or is_busy or (blames_login(error) and not is_forbidden)
