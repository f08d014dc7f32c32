"""What pipelines in trouble have in common. Those with the same cause share an incident."""

from datetime import datetime

from core.health.assess import Status
from core.health.silence import Silence
from store.tables.pipelines import PipelineRow


def cause_of(pipeline: PipelineRow, status: Status, silence: Silence, now: datetime) -> str | None:
    if not status.needs_attention:
        return None
    if status == Status.SILENT:
        return f"silent:{pipeline.id}:{silence.silent}"
    if pipeline.consecutive_failures:
        return pipeline.last_cause or f"failing:{pipeline.id}"
    # Pipelines found overdue together, as after an outage, share a message. One found later gets its own.
    return f"overdue:{now:%Y-%m-%dT%H:%MZ}"


def secret_of(cause: str) -> str | None:
    return cause.removeprefix("secret:") if cause.startswith("secret:") else None


def in_words(cause: str) -> str:
    kind, _, name = cause.partition(":")
    return {
        "secret": f"the secret {name} does not work",
        "host": f"the host {name} is failing",
        "disk": "the disk is full",
        "store": "the store cannot be used",
        "key file": "the key file does not open the secrets",
        "silent": "a series has gone silent",
        "failing": "runs are failing",
        "overdue": "no run has finished in time",
    }.get(kind, cause)
