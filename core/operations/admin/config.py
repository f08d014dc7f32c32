"""Reading and changing the workspace's settings."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import ValidationError

from core.activity import Subject, record
from core.durations import parse_duration
from core.errors import NotFound, RequestError, suggest
from core.notify.reminders import is_webhook
from core.pipelines.notices import check_address, check_url, split_addresses
from core.pipelines.problems import problems_in
from core.pipelines.schema import as_written
from core.secrets.detect import Exposure
from core.secrets.extractor import SecretExtractor
from core.secrets.inline import replace_in_url
from core.settings import SMTP_PASSWORD, WorkspaceSettings
from core.workspace import Workspace
from store import pipelines, settings

_FIELD_OF = {str(field.alias): name for name, field in WorkspaceSettings.model_fields.items()}


@dataclass(frozen=True)
class Setting:
    key: str
    value: str | int | None
    is_default: bool
    description: str


def list_settings(workspace: Workspace) -> list[Setting]:
    current = workspace.settings()
    return [_setting(current, key) for key in _FIELD_OF]


def set_setting(workspace: Workspace, key: str, value: str) -> Setting:
    """An empty value goes back to the default."""
    _require_known(key)
    if not value.strip().isprintable():
        raise RequestError(f"{key}: the value holds a control character.", "Write it as one line of text.")
    extractor = SecretExtractor(workspace)
    value = replace_in_url(value.strip(), extractor.reference, Exposure.GUARDED)
    if key == "timezone" and not value:
        value = "UTC"
    try:
        changed = WorkspaceSettings.model_validate({key: value} if value else {})
    except ValidationError as error:
        problem = problems_in(error, WorkspaceSettings, {key: value})[0]
        raise RequestError(str(problem), _setting(WorkspaceSettings(), key).description) from error
    _refuse_slips(key, value)
    with workspace.store.write() as db:
        extractor.keep(db)
        if value:
            settings.save_value(db, key, changed.timezone if key == "timezone" else value)
        else:
            settings.remove_value(db, key)
        record(db, workspace, "set", Subject("setting", key), "" if value else "to its default")
        if key == "timezone":
            pipelines.recheck_all(db, workspace.clock.now())  # Weekends and cron slots have moved.
    return _setting(changed, key)


def _require_known(key: str) -> None:
    if key == "smtp.password":
        raise RequestError(
            "A password is not a setting.", f"Keep it with `pipedeck secret set {SMTP_PASSWORD}`."
        )
    if key not in _FIELD_OF:
        raise NotFound(f"There is no setting {key}.", suggest(key, _FIELD_OF))


def _check_addresses(text: str) -> None:
    for address in split_addresses(text) or [text]:
        check_address(address)


def _check_recipients(text: str) -> None:
    check = check_url if is_webhook(text) else _check_addresses
    check(text)


def _check_host(text: str) -> None:
    if re.search(r"[/\s@]", text) or text.count(":") == 1:
        raise ValueError("give only the host's name or address, as the port is a setting of its own")


def _check_size(text: str) -> None:
    if not text[-1].isalpha():
        raise ValueError("add a unit, as in 500MB")


def _check_age(text: str) -> None:
    if not parse_duration(text):
        raise ValueError("0 would remove runs at once; to keep them, give a long time such as 3650d")


_CHECKS: dict[str, Callable[[str], object]] = {
    "smtp.host": _check_host,
    "smtp.from": _check_addresses,
    "smtp.token_url": check_url,
    "alerts.email": _check_addresses,
    "alerts.webhook": check_url,
    "alerts.escalate_to": _check_recipients,
    "heartbeat.url": check_url,
    "api.host": _check_host,
    "retention.age": _check_age,
    "retention.size": _check_size,
    "history.size": _check_size,
}


def _refuse_slips(key: str, value: str) -> None:
    """Checked here and not by the model, which must go on reading whatever was stored."""
    try:
        if value and key in _CHECKS:
            _CHECKS[key](value)
    except ValueError as error:
        raise RequestError(f"{key}: {error}.") from None


def _setting(current: WorkspaceSettings, key: str) -> Setting:
    name = _FIELD_OF[key]
    value = as_written(getattr(current, name))
    description = WorkspaceSettings.model_fields[name].description or ""
    return Setting(key, value, name not in current.model_fields_set, description)
