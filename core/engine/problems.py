"""What a step finds wrong though no run need fail. Each stands until the step clears it, or a person dismisses it."""

from collections.abc import Callable, Sequence
from datetime import datetime

from core.engine.state import Changes, Entries, Kind
from core.sensors.latest import ALARM, IS_AWAITED, SensorProblem


class Problems:
    """One step's problems, by name. In a hint, NAME stands for the pipeline's name."""

    def __init__(
        self,
        step: str,
        entries: Entries,
        now: Callable[[], datetime],
        warn: Callable[[str], None],
        scrub: Callable[[str], str],
    ) -> None:
        self._step, self._entries, self._now, self._warn, self._scrub = step, entries, now, warn, scrub

    def report(self, name: str, message: str, hint: str = "", count: int = 0) -> None:
        known = self._entries.get(name, {})
        if known.get("message") != (message := self._scrub(message)):
            self._warn(message)
        since = known.get("since") or self._now().isoformat()
        self._entries[name] = {"message": message, "hint": hint, "count": count, "since": since}

    def clear(self, name: str) -> None:
        self._entries.pop(name, None)

    def has(self, name: str) -> bool:
        return name in self._entries

    def count(self, name: str) -> int:
        return int(self._entries.get(name, {}).get("count", 0))

    def report_sensor(self, finding: SensorProblem) -> None:
        key = _key_of(finding)
        if key not in self._entries:
            self._warn(finding.message)
        self._entries[key] = finding._asdict() | {
            "message": self._scrub(finding.message),
            "since": finding.since.isoformat(),
        }

    def sensors_with(self, name: str) -> list[str]:
        return [entry["sensor"] for entry in self._entries.values() if entry.get("name") == name]

    def awaited_sensors(self) -> set[str]:
        return {entry["sensor"] for entry in self._entries.values() if IS_AWAITED in entry}

    def clear_sensor(self, name: str, sensor: str) -> None:
        self.clear(f"{name}:{sensor}")

    def replace_alarms(self, findings: Sequence[SensorProblem]) -> None:
        """One that is over stays until it has been told."""
        standing = set(map(_key_of, findings))
        for key, entry in list(self._entries.items()):
            if entry.get("name") == ALARM and key not in standing and not entry["is_over"]:
                self.clear(key)
        for finding in findings:
            self.report_sensor(finding)

    def take_changes(self) -> Changes:
        changes = self._entries.take_changes()
        return Changes({(self._step, Kind.PROBLEM, name): value for name, value in changes.items()})


def _key_of(finding: SensorProblem) -> str:
    return ":".join(filter(None, [finding.name, finding.sensor, finding.variant]))
