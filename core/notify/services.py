"""Hands a notice to a chat, paging or SMS service through Apprise. The address's scheme names the service."""

import json
import logging
import re

from core.errors import PipedeckError
from core.notify.outbox import NoticeKind
from core.secrets.scrubber import Scrubber
from store.errors import install_hint
from store.tables.notices import NoticeRow

_TYPE_OF_KIND: dict[str, str] = {NoticeKind.ALERT: "failure", NoticeKind.RECOVERY: "success"}
_SECONDS = 60


def is_service(address: str) -> bool:
    return re.match(r"(?!https?:)\w+://", address, re.IGNORECASE) is not None


def send(address: str, notice: NoticeRow) -> str:
    try:
        import apprise
    except ImportError:
        raise PipedeckError("This address needs Apprise.", install_hint("notify")) from None

    payload, scheme = json.loads(notice.body), address.partition(":")[0]
    addresses = (
        _for_pagerduty(address, payload.get("incidentIds"), notice) if scheme == "pagerduty" else [address]
    )
    services = apprise.Apprise()
    if not services.add(list(addresses)):
        hint = "Apprise's manual gives the form for each service."
        raise PipedeckError(f"Apprise cannot use this {scheme}:// address.", hint)
    with services.notify(
        payload.get("text") or notice.body,
        notice.subject,
        _TYPE_OF_KIND.get(notice.kind, "info"),
        body_format="text",
        timeout=_SECONDS,
        log_level=logging.WARNING,
    ) as result:
        if not result:
            said = " ".join(dict.fromkeys(entry.message for entry in result.logs())) or "no answer."
            scrub = Scrubber(re.split(r"[/@:?&=]", address)[1:])  # Any part of it may be the password.
            raise PipedeckError(f"{scheme} did not take the notice: {scrub(said)}", "Check the address.")
    return f"accepted by {scheme}"


def _for_pagerduty(address: str, ended: list[int] | None, notice: NoticeRow) -> list[str]:
    """With a key for each incident, a repeat joins its alert and a recovery resolves it, and pages nobody."""
    if not notice.incident_id:
        return [address]
    sign = "&" if "?" in address else "?"
    return [f"{address}{sign}action=map&dedup=pipedeck-{each}" for each in ended or [notice.incident_id]]
