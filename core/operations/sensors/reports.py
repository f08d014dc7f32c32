"""How complete sensors' readings are."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from pathlib import Path

from core.operations.lookup import PipelineRef, find_pipeline
from core.operations.moments import require_order
from core.operations.monitoring.sensors import SeriesGap
from core.sensors.latest import About, Latest
from core.sensors.names import matcher
from core.sensors.silence import USUAL_GAPS
from core.service.report_files import write_report
from core.service.reports import SensorReport as SensorReport
from core.service.reports import report_on
from core.workspace import Workspace
from store import pipelines


def make_report(
    workspace: Workspace,
    since: datetime,
    until: datetime,
    pattern: str | None = None,
    pipeline: PipelineRef | None = None,
    covers: Callable[[int], bool] = lambda pipeline_id: True,
) -> list[SensorReport]:
    """`until` is left out. With no pattern, so are the channels that a register makes sensors of."""
    require_order(since, until)
    with workspace.store.read() as db:
        chosen = pipelines.every(db) if pipeline is None else [find_pipeline(db, pipeline)]

    def is_wanted(name: str, latest: Latest, about: About) -> bool:
        return not about.is_registered if pattern is None else name == pattern or matcher(pattern)(name)

    found = [
        each
        for row in chosen
        if covers(row.id)
        for each in report_on(workspace, row, is_wanted, since, until)
    ]
    return sorted(found, key=lambda each: (each.pipeline, each.sensor.casefold()))


def save_report(workspace: Workspace, reports: Sequence[SensorReport], path: Path) -> None:
    write_report(path, reports, workspace.timezone)


def list_channel_gaps(
    workspace: Workspace,
    pipeline: PipelineRef,
    names: Collection[str] = (),
    since: datetime | None = None,
    until: datetime | None = None,
) -> list[SeriesGap]:
    """Where a channel gave no value several times in a row, though its logger reported.

    `names` are those of series or of channels.
    """
    with workspace.store.read() as db:
        row = find_pipeline(db, pipeline)

    def is_wanted(name: str, latest: Latest, about: About) -> bool:
        return about.channel is None and (not names or name in names or latest.series in names)

    return [
        SeriesGap(each.step, each.series, gap.since, gap.until, gap.missing, each.interval, each.sensor)
        for each in report_on(workspace, row, is_wanted, since, until)
        for gap in each.gaps
        if each.interval and min(gap.empty_rows, gap.missing) >= USUAL_GAPS
    ]
