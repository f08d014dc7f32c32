"""What problems have in common. Those with the same cause share an incident."""

from collections.abc import Sequence
from datetime import datetime
from hashlib import sha256
from textwrap import shorten

from core.connections.failures import LOGIN
from core.health.problems import FAILING, Problem, Status

_LONGEST_SUMMARY = 160


def found_together(pipeline_id: int, problems: Sequence[Problem], now: datetime) -> str:
    """The cause of new problems that have one status, and name no cause of their own."""
    status = problems[0].status
    if status == Status.STALE:
        # Pipelines found overdue together, as after an outage, share a message. One found later gets its own.
        return f"overdue:{now:%Y-%m-%dT%H:%MZ}"
    if status == Status.BEHIND:
        return f"{FAILING}:{pipeline_id}"  # Runs that fail later do not alert a second time.
    # A mute covers these very problems when they come back, and no others.
    keys = "\n".join(sorted(problem.key for problem in problems))
    return f"{status}:{pipeline_id}:{sha256(keys.encode()).hexdigest()[:8]}"


def secret_of(cause: str) -> str | None:
    return cause.removeprefix("secret:") if cause.startswith("secret:") else None


def connection_of(cause: str) -> str | None:
    """The connection whose login was refused."""
    return cause.removeprefix(LOGIN) if cause.startswith(LOGIN) else None


def in_words(cause: str, status: str, reason: str) -> str:
    """`status` and `reason` are those of one pipeline in the incident, which serve if the cause is its own."""
    kind, _, name = cause.partition(":")
    if kind == FAILING and status != Status.BEHIND:
        return "runs are failing"
    shared = {
        "secret": f"the secret {name} does not work",
        "login": f"the connection {name} refuses the login",
        "host": f"the host {name} is failing",
        "access": f"the host {name} refuses access",
        "identity": f"the host {name} cannot be trusted",
        "database": f"the database file {name} cannot be used",
        "disk": "the disk is full",
        "store": "the store cannot be used",
        "key file": "the key file does not open the secrets",
        "overdue": "no run has finished in time",
    }
    return shared.get(kind) or shorten(reason, _LONGEST_SUMMARY, placeholder=" …")
