"""Commands that say how things are: status, list and show."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import TYPE_CHECKING, Annotated

import typer

from console.cli.options import Json, PipelineName, workspace_of
from console.cli.output import Styled, badge, faint, print_fields, print_json, print_table, say, strong
from console.cli.replaying import print_offers
from console.wording import backlog, exact, look, relative
from core.words import counted, listed

if TYPE_CHECKING:
    from core.operations.monitoring.catching_up import ConnectionStatus
    from core.operations.monitoring.overview import PipelineSummary
    from core.operations.monitoring.problems import Problem
    from core.operations.monitoring.status import WorkspaceStatus
    from core.operations.values import Presence

commands = typer.Typer()

_BAD, _GOOD = Styled("✗", "red"), Styled("✓", "green")


@commands.command()
def status(
    context: typer.Context,
    connection: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this connection: have its pipelines caught up?")
    ] = None,
    as_json: Json = False,
) -> None:
    """Say whether the service is alive, and what is wrong.

    Exits with 1 if anything needs attention.
    """
    from core.operations.monitoring.status import workspace_status

    workspace = workspace_of(context)
    if connection is not None:
        from core.operations.monitoring.catching_up import connection_status

        own = connection_status(workspace, connection)
        if as_json:
            print_json(own)
        else:
            _print_connection_status(own, workspace.timezone)
        raise typer.Exit(own.needs_attention)
    found = workspace_status(workspace)
    if as_json:
        print_json(found)
    else:
        _print_status(found, workspace.timezone)
    raise typer.Exit(found.needs_attention)


@commands.command("list")
def list_pipelines(
    context: typer.Context,
    tag: Annotated[str | None, typer.Option(help="Only the pipelines with this tag.")] = None,
    as_json: Json = False,
) -> None:
    """List pipelines, problems first."""
    from core.operations.monitoring.overview import overview

    seen = overview(workspace_of(context))
    shown = [pipeline for pipeline in seen.pipelines if tag is None or tag in pipeline.tags]
    if as_json:
        return print_json(shown)
    if shown:
        _warn_of_dead_service(seen.service, seen.at)
    advice = "There is no pipeline yet. Add one with `pipedeck apply FILE`, or try `pipedeck demo`."
    return print_pipelines(shown, seen.at, advice if tag is None else f"No pipeline has the tag {tag}.")


@commands.command()
def show(context: typer.Context, name: PipelineName, as_json: Json = False) -> None:
    """Show a pipeline's health, and the reason for it."""
    from core.operations.monitoring.details import get_pipeline
    from core.operations.monitoring.overview import presence

    workspace = workspace_of(context)
    found = get_pipeline(workspace, name)
    if as_json:
        return print_json(found)
    zone, now = workspace.timezone, workspace.clock.now()

    def when(moment: datetime | None) -> str | None:
        return f"{exact(moment, zone)} ({relative(moment, now)})" if moment else None

    _warn_of_dead_service(presence(workspace), now)
    say(strong(found.name), badge(found.health), f" {found.reason}")
    _print_advice(found.problems, zone)
    print_offers(found.name, found.offers)
    reporting = f"{found.series - found.silent_series:,} of {found.series:,} reporting"
    return print_fields(
        {
            "Description": found.description,
            "Tags": ", ".join(found.tags),
            "Steps": ", ".join(step.id for step in found.steps),
            "Schedule": found.schedule,
            "Now": found.active and f"run {found.active.id} is {found.active.status}",
            "Recent runs": "".join(look(run.status).symbol for run in found.recent),
            "Last success": when(found.last_success) or "never",
            "Next run": when(found.next_run),
            "Next resync": when(found.next_resync),
            "Stale at": when(found.stale_at),
            "Inbox": found.inbox and backlog(found.inbox.bytes, found.inbox.since, now),
            "Rejects": found.rejects or None,
            "Series": reporting if found.series else None,
            **{condition.title(): words for condition, words in found.conditions.items()},
            "Secrets": ", ".join(found.secrets),
            "Version": found.version,
        }
    )


def _print_status(found: "WorkspaceStatus", zone: tzinfo) -> None:
    if found.service.alive and (node := found.service.service):
        say(_GOOD, f"The service is alive on {node.host}, pid {node.pid}.")
    else:
        say(_BAD, _dead_service(found.service, found.at))
    counts = [
        Styled(f"{size:,} {health}", look(health).colour) for health, size in found.counts.items() if size
    ]
    say(f"  {counted(sum(found.counts.values()), 'pipeline')}{':' if counts else '.'}", *_spaced(counts))
    _print_problems(found, zone)
    for each in found.connections:
        if each.state != "refused" or not found.problems:  # Its pipelines' problems have told of a refusal.
            say(badge(each.state), strong(f"connection {each.name}:"), each.reason)
        if each.held and each.used_by:
            release = f"`pipedeck connection release {each.name}` ends the hold."
            say(" ", faint(f"It blocks {listed(each.used_by)}. {release}"))
    if waiting := found.undelivered:
        why = waiting[0].error or "it has not been tried yet"
        say(_BAD, f"{counted(len(waiting), 'notice')} undelivered. To {waiting[0].to}: {why}")
    if found.disk_is_low:
        say(_BAD, f"The workspace's disk has only {found.free_bytes / 1e6:,.0f} MB free.")


def _print_connection_status(found: "ConnectionStatus", zone: tzinfo) -> None:
    _warn_of_dead_service(found.service, found.at)
    connection = found.connection
    say(badge(connection.state), strong(f"{connection.name}:"), connection.reason)
    since = ""
    if found.outage_began and found.caught_up:
        since = f", with no gap since {exact(found.outage_began, zone)}"
    say(f"  {len(found.caught_up)} of {counted(len(connection.used_by), 'pipeline')} caught up{since}.")
    alike = defaultdict(list)
    for pipeline in found.behind:
        alike[pipeline.health, pipeline.reason].append(pipeline.name)
    for (health, reason), names in alike.items():
        say(badge(health), strong(f"{listed(names)}:"), reason)
    if found.waiting:
        say(f"  Yet to run: {listed([pipeline.name for pipeline in found.waiting])}.")
    for name, gaps in found.gaps.items():
        for gap in gaps:
            span = f"{exact(gap.since, zone)} to {exact(gap.until, zone)}"
            say(
                _BAD,
                strong(f"{name}:"),
                f"{gap.series or 'it'} lacks {counted(gap.missing, 'reading')}, {span}",
            )
    if found.gaps:
        say(faint("`pipedeck backfill NAME --from TIME --to TIME` asks for a gap again."))


def _print_problems(found: "WorkspaceStatus", zone: tzinfo) -> None:
    """Alarms go first. Pipelines that share a cause take one entry, so that no other problem is buried."""
    troubled = {}
    for pipeline in found.problems:
        if pipeline.health == "alarm":
            say(badge(pipeline.health), strong(f"{pipeline.name}:"), pipeline.reason)
            _print_advice(pipeline.problems, zone)
        else:
            troubled[pipeline.id] = pipeline
    grouped: dict[int, str] = {}
    for incident in found.incidents:
        ids = [member.id for member in incident.failing if member.id in troubled]
        if len(ids) < 2:
            continue
        grouped.update(dict.fromkeys(ids, incident.cause))
        names = [
            troubled[each].name + (" (paused)" if troubled[each].health == "paused" else "") for each in ids
        ]
        say(_BAD, f"{len(names)} pipelines, one cause: {incident.summary} (incident {incident.id}).")
        for detail in filter(None, [listed(names), incident.error, incident.hint]):
            say(" ", faint(detail))
    for pipeline in troubled.values():
        own = [each for each in pipeline.problems if each.name != "blocked"]  # Its connection tells of that.
        if pipeline.id in grouped:
            own = [each for each in own if each.alerts and not _is_part_of(each, grouped[pipeline.id])]
        if own:
            say(badge(pipeline.health), strong(f"{pipeline.name}:"), pipeline.reason)
            _print_advice(own, zone)


def _is_part_of(problem: "Problem", cause: str) -> bool:
    return problem.name in ("failing", "stale") or problem.cause == cause


def _print_advice(problems: Sequence["Problem"], zone: tzinfo) -> None:
    """Beneath a reason: each problem's name, its time, and what to try."""
    from core.operations.monitoring.problems import folded

    for problem in folded(problems):
        say(" ", faint(f"{problem.name} since {exact(problem.since, zone)}. {problem.hint}".strip()))


def _spaced(parts: list[Styled]) -> list[Styled]:
    return [part._replace(text=f"{part.text},") for part in parts[:-1]] + parts[-1:]


def _dead_service(service: "Presence", now: datetime) -> str:
    fate = "is not running"
    if service.service:
        fate = f"was last heard from {relative(service.service.last_seen, now)}"
    return f"The service {fate}, so no run is scheduled. Start it with `pipedeck service start`."


def _warn_of_dead_service(service: "Presence", now: datetime) -> None:
    if not service.alive:
        say(_BAD, _dead_service(service, now), err=True)


def print_pipelines(pipelines: Sequence["PipelineSummary"], now: datetime, empty: str = "") -> None:
    rows = [
        (
            badge(each.health),
            each.name,
            each.schedule,
            relative(each.last_success, now),
            each.active.status if each.active else relative(each.next_run, now),
            each.rejects or None,
            _why(each),
        )
        for each in pipelines
    ]
    print_table(["HEALTH", "PIPELINE", "EVERY", "LAST OK", "NEXT", "REJECTS", "WHY"], rows, empty)


def _why(pipeline: "PipelineSummary") -> str:
    """A run's hint stays with the run, but that of a step's problem is found nowhere else."""
    if not (pipeline.problems or pipeline.consecutive_failures):
        return ""
    hints = [problem.hint for problem in pipeline.problems if problem.step and problem.series is None]
    if not any(hints):
        return pipeline.reason
    return " ".join([f"{pipeline.reason.rstrip('.')}.", *dict.fromkeys(filter(None, hints))])
