"""`incident …`: pipelines in trouble, by cause."""

from typing import Annotated

import typer

from console.cli.options import Json, workspace_of
from console.cli.output import badge, print_fields, print_json, print_table, say, warn
from console.wording import exact

commands = typer.Typer()
incident = typer.Typer()
commands.add_typer(incident, name="incident", help="Pipelines in trouble, by cause.", no_args_is_help=True)

IncidentId = Annotated[
    int, typer.Argument(metavar="ID", min=1, max=2**31 - 1, help="As `incident list` shows it.")
]
_CLOSED_SHOWN = 50


@incident.command("list")
def list_(
    context: typer.Context,
    all_: Annotated[bool, typer.Option("--all", help="Also the latest that are over.")] = False,
    as_json: Json = False,
) -> None:
    """List the open incidents, one for each cause."""
    from core.operations.monitoring.incidents import list_incidents

    incidents = list_incidents(workspace_of(context), _CLOSED_SHOWN if all_ else 0)
    if as_json:
        return print_json(incidents)
    return print_table(
        ["ID", "STATE", "SINCE", "PIPELINES", "CAUSE"],
        [(i.id, i.state, i.opened_at, len(i.pipelines), i.summary) for i in incidents],
        empty="No open incidents.",
        zone=workspace_of(context).timezone,
    )


@incident.command("show")
def show(
    context: typer.Context,
    incident_id: Annotated[
        int | None, typer.Argument(metavar="[ID]", min=1, max=2**31 - 1, help="By default, the latest.")
    ] = None,
    last: Annotated[
        bool, typer.Option("--last", help="The one that began last, even if it is over.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show an incident's cause, its pipelines and what has happened."""
    from core.operations.monitoring.incidents import get_incident, list_incidents

    if last:
        incident_id = max((each.id for each in list_incidents(workspace_of(context), 1)), default=None)
    found = get_incident(workspace_of(context), incident_id)
    if as_json:
        return print_json(found)
    zone = workspace_of(context).timezone
    print_fields(
        {
            "Incident": f"{found.id}, {found.state}",
            "Cause": found.summary,
            "Error": found.error,
            "Try": None if found.closed_at else found.hint,
            "Last success": found.last_success,
            "Last edit": found.edited_at,
            "Muted until": found.muted_until,
            "Muted by": found.muted_by,
            "Note": found.note,
        },
        zone,
    )
    say()
    print_table(
        ["PIPELINE", "HEALTH", "REASON"], [(p.name, badge(p.health), p.reason) for p in found.pipelines]
    )
    say()
    return print_table(["WHEN", "WHAT"], [(event.at, event.text) for event in found.timeline], zone=zone)


@incident.command("ack", hidden=True)
@incident.command("mute")
def mute(
    context: typer.Context,
    incident_id: IncidentId,
    duration: Annotated[str, typer.Argument(metavar="[DURATION]", help="Such as 2h, or off.")] = "1h",
    note: Annotated[str | None, typer.Option(help="A line for whoever looks next.")] = None,
) -> None:
    """Acknowledge one incident, and keep it quiet for a time. Other alerts still come through.

    It holds the incident's unsent alerts, drops its pipelines' mail about failed runs, and covers the same
    cause coming back. The recovery is still sent.
    """
    from core.operations.monitoring.incidents import mute_incident

    workspace = workspace_of(context)
    until = mute_incident(workspace, incident_id, duration, note)
    state = f"quiet until {exact(until, workspace.timezone)}" if until else "no longer muted"
    say(f"Incident {incident_id} is {state}.")


@incident.command("rerun")
def rerun(context: typer.Context, incident_id: IncidentId) -> None:
    """Queue a run of each pipeline that is still in the incident."""
    from core.operations.monitoring.incidents import rerun_incident
    from core.operations.monitoring.overview import presence

    workspace = workspace_of(context)
    queued = rerun_incident(workspace, incident_id)
    say(f"Queued {', '.join(queued)}." if queued else "Nothing to queue: all have recovered or are busy.")
    if queued and not presence(workspace).alive:
        warn("No service is alive, so they wait for `pipedeck service start`.")
