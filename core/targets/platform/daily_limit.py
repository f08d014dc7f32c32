"""For a platform that takes only so many readings at one address in a UTC day.

It counts them twice: by the day on which they arrive, and by the day on which they are dated. An address that has
nothing dated today is being filled with the past, and its arrivals are not counted.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import DAY, micros
from core.engine.context import StepRun
from core.engine.http_client import address_of
from core.errors import PipedeckError
from core.targets.platform.cells import digest
from core.templates import names_in
from store import state

_SENT = "daily counts"
"""The kind of state that has them, by address and day."""
_ARRIVED, _DATED = "arrived", "dated"


class DailyLimit:
    def __init__(self, limit: int, url: str, run: StepRun) -> None:
        self._limit, self._url, self._run = limit, url, run
        self._own = run.state[_SENT]
        self._counts = Counter[str]()
        """Of all steps, as several pipelines may feed one address."""
        with run.workspace.store.read() as db:
            for steps in state.by_pipeline(db, _SENT).values():
                for entries in steps.values():
                    self._counts.update(entries)
        self._is_reached = False
        self.surplus_reason = (
            f"its day has had the {limit:,} readings that the platform allows (`daily_limit`)"
        )

    def address(self, values: dict[str, Any]) -> str:
        return digest([address_of(self._url), [values.get(name) for name in names_in(self._url)]])

    def past_first(self, batches: Iterable[pa.Array], times: pa.Array) -> Iterator[pa.Array]:
        """Today's readings wait for the older ones of every series, which are not counted until then."""
        waiting = []
        for chosen in batches:
            is_past = pc.less(times.take(chosen), self._today * DAY)
            waiting.append(chosen.filter(pc.invert(is_past)))
            if is_past.true_count:
                yield chosen.filter(is_past)
        yield from filter(len, waiting)

    def surplus(self, address: str, times: pa.Array, is_new: pa.Array) -> pa.Array:
        """Whether each reading is one too many for its own day, and so can never be sent."""
        days, is_surplus = _days(times), pa.repeat(False, len(times))
        for day in days.unique().to_pylist():
            is_counted = pc.and_(pc.equal(days, day), is_new)
            room = self._limit - self._counts[f"{address} {_DATED} {day}"]
            is_beyond = pc.greater(pc.cumulative_sum(is_counted.cast(pa.int64())), room)
            is_surplus = pc.or_(is_surplus, pc.and_(is_counted, is_beyond))
        return is_surplus

    def fitting(self, address: str, times: pa.Array) -> int:
        """How many of these readings may still arrive today."""
        if not self._is_counted(address, times):
            return len(times)
        room = max(self._limit - self._counts[f"{address} {_ARRIVED} {self._today}"], 0)
        self._is_reached |= room < len(times)
        return min(room, len(times))

    def count(self, address: str, times: pa.Array, is_new: pa.Array) -> dict[str, int]:
        """Before the request, as its answer may be lost. Gives what `take_back` needs."""
        dated = _days(times.filter(is_new)).value_counts().to_pylist()
        amounts = {f"{address} {_DATED} {each['values']}": each["counts"] for each in dated}
        if self._is_counted(address, times):
            amounts[f"{address} {_ARRIVED} {self._today}"] = len(times)
        self._add(amounts)
        return amounts

    def count_repeat(self, values: dict[str, Any], readings: int) -> None:
        """Before a request is sent again, which the platform counts anew. One that does not fit must wait."""
        address = self.address(values)
        if self._counts[f"{address} {_DATED} {self._today}"] <= 0:
            return
        arrived = f"{address} {_ARRIVED} {self._today}"
        if self._counts[arrived] + readings > self._limit:
            self._is_reached = True
            self.require_room()
        self._add({arrived: readings})

    def take_back(self, amounts: dict[str, int]) -> None:
        self._add({name: -amount for name, amount in amounts.items()})

    def require_room(self) -> None:
        if self._is_reached:
            raise PipedeckError(
                f"The platform has had the {self._limit:,} readings that it allows in a day (`daily_limit`).",
                "The rest is kept, and sent after 00:00 UTC. A replay must be started again then.",
                "limit:daily",
            )

    @property
    def _today(self) -> int:
        return micros(self._run.now()) // DAY

    def _is_counted(self, address: str, times: pa.Array) -> bool:
        has_today = bool(pc.any(pc.greater_equal(times, self._today * DAY)).as_py())
        return has_today or self._counts[f"{address} {_DATED} {self._today}"] > 0

    def _add(self, amounts: dict[str, int]) -> None:
        self._counts.update(amounts)
        for name, amount in amounts.items():
            self._own[name] = self._own.get(name, 0) + amount
        self._run.state.save_now(_SENT)


def _days(times: pa.Array) -> pa.Array:
    return pc.divide(times, DAY)
