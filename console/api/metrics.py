"""The workspace in Prometheus' text format."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily

from core.operations.monitoring.overview import PipelineSummary
from core.operations.sensors.alarms import Alarm
from core.operations.sensors.listing import Sensor
from core.operations.values import Status

_PER_PIPELINE: dict[str, tuple[str, Callable[[PipelineSummary], float | datetime | None]]] = {
    "consecutive_failures": ("Failed runs in a row.", lambda p: p.consecutive_failures),
    "last_success_timestamp_seconds": ("When a run last succeeded.", lambda p: p.last_success),
    "next_run_timestamp_seconds": ("When the next run is due.", lambda p: p.next_run),
    "last_rows": ("Rows that were new or changed in the last success.", lambda p: p.last_rows),
    "active": ("1 while a run is queued or running.", lambda p: p.active is not None),
    "problems": ("Problems that stand, also while it is paused.", lambda p: len(p.problems)),
    "rejects": ("Rows that are set aside.", lambda p: p.rejects),
    "series": ("Series that are watched.", lambda p: p.series),
    "silent_series": ("Series that have brought nothing for too long.", lambda p: p.silent_series),
}


@dataclass(frozen=True)
class Metrics:
    service_alive: bool
    undelivered: int
    pipelines: list[PipelineSummary]
    sensors: list[Sensor]
    alarms: list[Alarm]

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield GaugeMetricFamily(
            "pipedeck_service_up", "1 while the schedule is followed.", self.service_alive
        )
        yield GaugeMetricFamily("pipedeck_undelivered_notices", "Notices that are overdue.", self.undelivered)
        health = GaugeMetricFamily(
            "pipedeck_pipeline_health", "1 for the pipeline's status.", labels=["pipeline", "health"]
        )
        for pipeline in self.pipelines:
            for status in Status:
                health.add_metric([pipeline.name, status], pipeline.health == status)
        yield health
        yield self._problems()
        yield from self._of_sensors()
        yield self._alarms()
        for name, (meaning, read) in _PER_PIPELINE.items():
            family = GaugeMetricFamily(f"pipedeck_pipeline_{name}", meaning, labels=["pipeline"])
            for pipeline in self.pipelines:
                if (value := read(pipeline)) is not None:
                    family.add_metric(
                        [pipeline.name], value.timestamp() if isinstance(value, datetime) else value
                    )
            yield family

    def _of_sensors(self) -> Iterator[GaugeMetricFamily]:
        labels = ["pipeline", "step", "sensor"]
        value = GaugeMetricFamily("pipedeck_sensor_value", "The latest value.", labels=[*labels, "unit"])
        time = GaugeMetricFamily(
            "pipedeck_sensor_timestamp_seconds", "The time of that value.", labels=labels
        )
        state = GaugeMetricFamily(
            "pipedeck_sensor_state", "1, for the sensor's state.", labels=[*labels, "state"]
        )
        for each in self.sensors:
            names = [each.pipeline, each.step, each.sensor]
            state.add_metric([*names, each.state], 1)
            if each.time and each.value is not None:
                value.add_metric([*names, each.unit or ""], each.value)
                time.add_metric(names, each.time.timestamp())
        yield from (value, time, state)

    def _alarms(self) -> GaugeMetricFamily:
        labels = ["pipeline", "level", "active", "acknowledged"]
        family = GaugeMetricFamily(
            "pipedeck_alarms", "Alarms that are active or not acknowledged.", labels=labels
        )
        kinds = Counter((each.pipeline, each.level, each.active, each.acknowledged) for each in self.alarms)
        for (pipeline, level, *truths), count in kinds.items():
            family.add_metric([pipeline, level, *(str(each).lower() for each in truths)], count)
        return family

    def _problems(self) -> GaugeMetricFamily:
        family = GaugeMetricFamily(
            "pipedeck_pipeline_problem", "Problems of each name that stand.", labels=["pipeline", "problem"]
        )
        for pipeline in self.pipelines:
            for name, count in Counter(problem.name for problem in pipeline.problems).items():
                family.add_metric([pipeline.name, name], count)
        return family
