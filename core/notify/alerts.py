"""What an alert and a recovery say."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, tzinfo

from core.health.problems import Status
from core.notify import causes
from core.notify.messages import next_step, paragraphs, when
from core.notify.outbox import Message, NoticeKind
from core.templates import as_json
from core.words import listed
from store.tables.notices import IncidentRow, MemberRow
from store.tables.pipelines import PipelineRow

MOST_LISTED = 50

Members = Sequence[tuple[MemberRow, PipelineRow]]


def alert_message(incident: IncidentRow, members: Members, zone: tzinfo, about: str = "") -> Message:
    """`about` is a note on what the pipelines share."""
    present = [(member, pipeline) for member, pipeline in members if member.left_at is None] or members
    first, example = present[0]
    cause = causes.in_words(incident.cause, first.health, first.reason)
    who = (
        f"{example.name} is {'in alarm' if first.health == Status.ALARM else first.health}"
        if len(present) == 1
        else f"{len(present)} pipelines need attention"
    )
    # Whoever is woken again must be able to tell that from a new fault, and to stop it.
    is_pressing = bool(incident.repeated_at or incident.escalated_at)
    pressing = f"Nobody has acknowledged this. To do so: pipedeck incident mute {incident.id} 2h"
    text = paragraphs(
        f"{who} since {when(incident.opened_at, zone)}: {cause}.",
        pressing if is_pressing else "",
        "\n".join(filter(None, [first.error, first.hint])),
        _by_state((pipeline.name, f"{member.health}, {_reason(member)}") for member, pipeline in present),
        about,
        example.description and f"About {example.name}: {example.description}",
        next_step(f"incident show {incident.id}"),
    )
    pipelines = [
        {"id": pipeline.id, "name": pipeline.name, "health": member.health, "reason": member.reason}
        for member, pipeline in present
    ]
    marks = {"unacknowledged": True} if is_pressing else {}
    return _message(NoticeKind.ALERT, incident, f"{who}: {cause}", text, pipelines=pipelines, **marks)


def recovery_message(
    incident: IncidentRow, members: Members, earlier: Sequence[IncidentRow], now: datetime, zone: tzinfo
) -> Message:
    """`earlier` are the other incidents that this recovery ends."""
    recovered = [(member, pipeline) for member, pipeline in members if member.recovered]
    first, example = recovered[0]
    who = example.name if len(recovered) == 1 else f"{len(recovered)} pipelines"
    cause = causes.in_words(incident.cause, first.health, first.reason)
    earlier_ids = sorted(each.id for each in earlier)
    others = _by_state((each.name, str(member.left_as)) for member, each in members if not member.recovered)
    news = f"{who} is out of this alarm" if first.health == Status.ALARM else f"{who} recovered"
    text = paragraphs(
        f"{news} at {when(now, zone)}.",
        f"The incident began at {when(incident.opened_at, zone)}: {cause}.",
        f"Also over: {listed([f'incident {number}' for number in earlier_ids])}." if earlier else "",
        _by_state((pipeline.name, str(member.left_as)) for member, pipeline in recovered),
        others and f"These have not recovered:\n{others}",
        next_step(f"incident show {incident.id}"),
    )
    pipelines = [{"id": each.id, "name": each.name, "health": member.left_as} for member, each in recovered]
    ids = [*earlier_ids, incident.id]
    return _message(NoticeKind.RECOVERY, incident, news, text, pipelines=pipelines, incidentIds=ids)


def _message(kind: NoticeKind, incident: IncidentRow, headline: str, text: str, **fields: object) -> Message:
    payload = {
        "event": kind,
        "incidentId": incident.id,
        "cause": incident.cause,
        "since": as_json(incident.opened_at),
        "summary": headline,
        "text": text,
    }
    return Message(kind, f"[pipedeck] {headline}", text, payload | fields)


def _reason(member: MemberRow) -> str:
    """Without the error, which the alert gives once for all."""
    if not member.error:
        return member.reason
    return member.reason.replace(f": {member.error}", "").replace(f": {member.error.rstrip('.')}", "")


def _by_state(states: Iterable[tuple[str, str]]) -> str:
    """Pipelines in the same state share a line, as an alert is often read on a phone."""
    alike = defaultdict(list)
    for name, state in states:
        alike[state].append(name)
    lines = [f"{listed(names, MOST_LISTED)}: {state}" for state, names in alike.items()]
    if len(lines) > MOST_LISTED:
        lines[MOST_LISTED:] = [f"and {len(lines) - MOST_LISTED} more"]
    return "\n".join(f"  {line}" for line in lines)
