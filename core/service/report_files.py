"""Writes a report as CSV or as a workbook, and mails the one that is due."""

import csv
import re
from collections.abc import Mapping, Sequence
from datetime import datetime, time, timedelta, tzinfo
from pathlib import Path

from core.engine.state import PIPELINE, Kind
from core.errors import RequestError
from core.notify.messages import next_step, paragraphs
from core.notify.outbox import Message, NoticeKind, notice_for, routes_to
from core.pipelines.notices import MailedReport
from core.sensors.names import matcher
from core.service.reports import SensorReport, report_on
from core.system.privacy import private_file
from core.words import counted
from core.workspace import Workspace
from store import pipelines, state

HEADINGS = (
    "sensor",
    "pipeline",
    "unit",
    "expected",
    "received",
    "valid",
    "valid %",
    "gaps",
    "longest gap (h)",
    "lowest",
    "highest",
    "alarms",
)
_FORMULA = re.compile(r"[\t\r]|[\s\x00-\x1f]*[=+\-@＝＋－＠]")
_MAILED = "mailed until"
_WORST_NAMED = 10


def write_report(path: Path, reports: Sequence[SensorReport], zone: tzinfo) -> None:
    """A workbook has the gaps on a second sheet."""
    rows = [HEADINGS, *map(_row, reports)]
    if path.suffix.lower() == ".xlsx":
        gaps = [
            (
                each.sensor,
                each.pipeline,
                *(end.astimezone(zone).replace(tzinfo=None) for end in (gap.since, gap.until)),
                gap.missing,
            )
            for each in reports
            for gap in each.gaps
        ]
        write_workbook(
            path, {"Sensors": rows, "Gaps": [("sensor", "pipeline", "from", "to", "missing"), *gaps]}
        )
    elif path.suffix.lower() == ".csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(map(as_plain_text, row) for row in rows)
    else:
        raise RequestError(
            f"{path.name} ends in neither .csv nor .xlsx.", "Name a file with one of these endings."
        )


def as_plain_text(cell: object) -> object:
    """A spreadsheet would run a name that begins like a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def mail_if_due(workspace: Workspace, pipeline_id: int, settings: MailedReport, folder: Path) -> str | None:
    """Give the name of the period whose report was put in the outbox."""
    zone, now = workspace.timezone, workspace.clock.now()
    since, until, period = _last_period(settings.every, (now - settings.wait).astimezone(zone))
    with workspace.store.read() as db:
        pipeline, mailed = (
            pipelines.by_id(db, pipeline_id),
            state.load(db, pipeline_id, PIPELINE, Kind.REPORT),
        )
    if pipeline is None or mailed.get(_MAILED, 0) >= until.timestamp():
        return None
    matches = matcher(*settings.sensors)
    reports = list(
        report_on(
            workspace,
            pipeline,
            lambda name, _, about: matches(name) and not about.is_registered,
            since,
            until,
        )
    )
    path = folder / f"report-{period}.{settings.format}"
    if reports:
        write_report(private_file(path), reports, zone)
    with workspace.store.write() as db:
        state.save(db, pipeline_id, {(PIPELINE, Kind.REPORT, _MAILED): until.timestamp()})
        if reports:
            message = _message(pipeline.name, period, reports, path)
            db.add_all(notice_for(route, message, now) for route in routes_to(settings.to))
    return period if reports else None


def _row(each: SensorReport) -> tuple[object, ...]:
    hours = each.longest_gap and round(each.longest_gap / timedelta(hours=1), 2)
    counts = each.expected, each.received, each.valid, each.valid_percent
    return (
        each.sensor,
        each.pipeline,
        each.unit,
        *counts,
        len(each.gaps),
        hours,
        each.lowest,
        each.highest,
        each.alarms,
    )


def write_workbook(path: Path, sheets: Mapping[str, Sequence[Sequence[object]]]) -> None:
    import xlsxwriter

    options = {
        "strings_to_formulas": False,
        "strings_to_urls": False,
        "default_date_format": "yyyy-mm-dd hh:mm",
    }
    with path.open("wb") as file, xlsxwriter.Workbook(file, options | {"in_memory": True}) as book:
        for name, (headings, *rows) in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, headings, book.add_format({"bold": True}))
            for number, row in enumerate(rows, 1):
                sheet.write_row(number, 0, row)
            sheet.freeze_panes(1, 1)
            sheet.set_column(0, len(headings) - 1, 17)


def _last_period(every: str, local: datetime) -> tuple[datetime, datetime, str]:
    """The latest whole day, week or month, and its name."""
    day = local.date()
    end = {"day": day, "week": day - timedelta(days=day.weekday()), "month": day.replace(day=1)}[every]
    last = end - timedelta(days=1)
    start = {"day": last, "week": end - timedelta(weeks=1), "month": last.replace(day=1)}[every]
    name = start.strftime({"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}[every])
    return datetime.combine(start, time(), local.tzinfo), datetime.combine(end, time(), local.tzinfo), name


def _message(pipeline: str, period: str, reports: Sequence[SensorReport], path: Path) -> Message:
    expected, valid = sum(each.expected for each in reports), sum(each.valid for each in reports)
    sensors = len({(each.step, each.sensor) for each in reports})
    short = sorted(
        (each for each in reports if each.valid < each.expected), key=lambda each: each.valid / each.expected
    )
    text = paragraphs(
        f"{pipeline}, {period}: {valid:,} of {expected:,} readings are valid, from {counted(sensors, 'sensor')}, "
        f"with {counted(sum(each.alarms for each in reports), 'alarm')}.",
        "\n".join(f"  {each.sensor}: {each.valid:,} of {each.expected:,}" for each in short[:_WORST_NAMED]),
        next_step("report --help"),
    )
    return Message(NoticeKind.REPORT, f"[pipedeck] {pipeline}: report for {period}", text, {}, (str(path),))
