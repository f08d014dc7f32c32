"""Reads and deletes the points of one series. All versions answer InfluxQL; version 3 deletes nothing."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from core.clock import SECOND, moment
from core.connections.influx.server import InfluxServer
from core.errors import PipedeckError

Tags = dict[str, str]
_NANOS = SECOND * 1000
_LAST_TIME = 2**63 - 3
_SECONDS_IN = {"h": 3600, "m": 60, "s": 1}


class PointField(NamedTuple):
    """One field of one point."""

    policy: str
    tags: Tags
    time: int
    """In nanoseconds."""
    field: str
    literal: str
    """The value, in line protocol."""


class Measurement:
    def __init__(self, server: InfluxServer, name: str) -> None:
        self._server, self._settings, self._name = server, server.settings, name

    @cached_property
    def own_policy(self) -> str:
        """The retention policy that the step writes to."""
        if self._settings.bucket:
            return ""
        usual = next((policy["name"] for policy in self._policies if policy.get("default")), "")
        return self._settings.retention_policy or usual

    def retention(self) -> int:
        """How long the step's points are kept, in nanoseconds; 0 is for ever."""
        if self._settings.bucket:
            return self._server.bucket_retention() * _NANOS
        own = [policy for policy in self._policies if policy["name"] == self.own_policy] or self._policies
        terms = re.findall(r"(\d+)([hms])", str(own[0].get("duration"))) if own else []
        return sum(int(number) * _SECONDS_IN[unit] for number, unit in terms) * _NANOS

    def latest(self, tags: Tags, field: str, until: int) -> int | None:
        """The time of a field's last value up to `until`, in any series that has these tags."""
        source = self._source(self._settings.retention_policy or "")
        condition = " AND ".join([*_terms(tags), f"time <= {until}"])
        found = self._server.query(
            f"SELECT {_quoted(field)}::field FROM {source} WHERE {condition} ORDER BY time DESC LIMIT 1"
        )
        return int(found[0]["values"][0][0]) if found else None

    def read(
        self, tags: Tags, first: int, last: int, limit: int = 0, free: Collection[str] = ()
    ) -> tuple[list[PointField], int]:
        """All that `delete` would take between two times, and the time up to which that is complete.

        The tags named in `free` may have any value.
        """
        cells = list[PointField]()
        if limit and any(len(kinds) > 1 for types in self._types.values() for kinds in types.values()):
            last = first  # An answer that spans shards would give each field in one of its types only.
        for policy, types in self._types.items():
            condition = self._condition(tags, first, last, free)
            statement = f"SELECT *::field FROM {self._source(policy)} WHERE {condition}"
            for series in self._server.query(f"{statement} GROUP BY * LIMIT {limit}"):
                cells += _cells(policy, series, types)
                if len(series["values"]) == limit:
                    last = min(last, series["values"][-1][0])
        return [cell for cell in cells if cell.time <= last], last

    def earliest(self) -> int:
        """The time of the first point in the step's retention policy. Older ones may have expired."""
        found = self._server.query(f"SELECT *::field FROM {self._source(self.own_policy)} LIMIT 1")
        return int(found[0]["values"][0][0]) if found else 0

    def count(self, tags: Tags) -> Iterator[tuple[str, Tags, str, int]]:
        """The number of values of each policy, series and field that `delete` would take at any time."""
        condition = self._condition(tags, -_LAST_TIME, _LAST_TIME)
        for policy in self._types:
            statement = f"SELECT COUNT(*) FROM {self._source(policy)} WHERE {condition} GROUP BY *"
            for series in self._server.query(statement):
                for column, count in zip(series["columns"][1:], series["values"][0][1:], strict=True):
                    yield policy, _tags(series), column.removeprefix("count_"), count or 0

    def delete(self, tags: Tags, stretches: Sequence[tuple[int, int]]) -> None:
        """With both ends. Version 2 cannot ask for the lack of a tag, so it also takes series with more tags."""
        if self._settings.bucket:
            pairs = {"_measurement": self._name, **tags}.items()
            predicate = " AND ".join(f"{_quoted(name)}={_quoted(value)}" for name, value in pairs)
            for first, last in stretches:
                self._server.delete({"start": _iso(first), "stop": _iso(last), "predicate": predicate})
            return
        statements = [
            f"DELETE FROM {_quoted(self._name)} WHERE {self._condition(tags, *ends)}" for ends in stretches
        ]
        self._server.query(";".join(statements))

    def _condition(self, tags: Tags, first: int, last: int, free: Collection[str] = ()) -> str:
        lacking = {name: "" for name in self._tag_names if name not in free}
        return " AND ".join([*_terms(lacking | tags), f"time >= {first}", f"time <= {last}"])

    def _source(self, policy: str) -> str:
        return f"{_quoted(policy)}.{_quoted(self._name)}" if policy else _quoted(self._name)

    @cached_property
    def _policies(self) -> list[dict[str, Any]]:
        return [] if self._settings.bucket else self._rows("SHOW RETENTION POLICIES")

    @cached_property
    def _tag_names(self) -> list[str]:
        if self._settings.bucket:
            return []
        return [row["tagKey"] for row in self._rows(f"SHOW TAG KEYS FROM {_quoted(self._name)}")]

    @cached_property
    def _types(self) -> dict[str, dict[str, set[str]]]:
        """By retention policy and field. A field's type may differ between shards."""
        found: dict[str, dict[str, set[str]]] = {}
        for policy in [policy["name"] for policy in self._policies] or [""]:
            found[policy] = {}
            for row in self._rows(f"SHOW FIELD KEYS FROM {self._source(policy)}"):
                found[policy].setdefault(row["fieldKey"], set()).add(row["fieldType"])
        return found

    def _rows(self, statement: str) -> list[dict[str, Any]]:
        answer = self._server.query(statement)
        return [dict(zip(each["columns"], row, strict=True)) for each in answer for row in each["values"]]


def _terms(tags: Tags) -> list[str]:
    return [f"{_quoted(name)}::tag = " + _quoted(value, "'") for name, value in tags.items()]


def _tags(series: dict[str, Any]) -> Tags:
    return {name: value for name, value in series.get("tags", {}).items() if value}


def _cells(policy: str, series: dict[str, Any], types: dict[str, set[str]]) -> Iterator[PointField]:
    tags = _tags(series)
    for time, *values in series["values"]:
        for field, value in zip(series["columns"][1:], values, strict=True):
            if value is not None:
                yield PointField(policy, tags, time, field, _literal(field, value, types.get(field, set())))


def _literal(field: str, value: Any, types: set[str]) -> str:
    """JSON spells the float 2 as it does the integer."""
    if isinstance(value, str):
        return _quoted(value)
    if isinstance(value, bool | float):
        return str(value)
    suffixes = {"float": "", "integer": "i", "unsigned": "u"}
    if len(possible := types & suffixes.keys()) != 1:
        raise PipedeckError(f"The field {field} has no one type of number, so it could not be written back.")
    return f"{value}{suffixes[possible.pop()]}"


def _quoted(text: str, mark: str = '"') -> str:
    return mark + re.sub(rf"([\\{mark}])", r"\\\1", text) + mark


def _iso(nanos: int) -> str:
    seconds, fraction = divmod(nanos, _NANOS)
    return f"{moment(seconds * SECOND):%Y-%m-%dT%H:%M:%S}.{fraction:09}Z"
