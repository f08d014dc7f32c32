"""The workspace in Prometheus' text format."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily

from core.operations.monitoring.overview import PipelineSummary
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
        for name, (meaning, read) in _PER_PIPELINE.items():
            family = GaugeMetricFamily(f"pipedeck_pipeline_{name}", meaning, labels=["pipeline"])
            for pipeline in self.pipelines:
                if (value := read(pipeline)) is not None:
                    family.add_metric(
                        [pipeline.name], value.timestamp() if isinstance(value, datetime) else value
                    )
            yield family

    def _problems(self) -> GaugeMetricFamily:
        family = GaugeMetricFamily(
            "pipedeck_pipeline_problem", "Problems of each name that stand.", labels=["pipeline", "problem"]
        )
        for pipeline in self.pipelines:
            for name, count in Counter(problem.name for problem in pipeline.problems).items():
                family.add_metric([pipeline.name, name], count)
        return family
