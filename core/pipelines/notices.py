"""A pipeline's `notify:` settings: who hears about its runs and its health."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from core.durations import Duration
from core.roles import Role
from core.sensors.alarms.rules import AlarmRule
from core.sensors.names import PATTERNS_HELP, Patterns

_ADDRESS = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]+@[\w-]+(\.[\w-]+)*")
_URL = re.compile(r"(https?://[^\s/]|\{\{\s*secret\.).*", re.IGNORECASE)
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")


def check_address(text: str) -> str:
    address = text.strip()
    if not _ADDRESS.fullmatch(address):
        raise ValueError(f"{text!r} is not a mail address such as ops@example.org")
    return address


def check_url(text: str) -> str:
    url = text.strip()
    if not _URL.fullmatch(url):
        raise ValueError("give an http:// or https:// address, or {{ secret.NAME }}")
    return url


def _check_header_name(name: str) -> str:
    if not _HEADER_NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not a header name")
    return name


def split_addresses(text: str) -> list[str]:
    """The addresses in a line as people type or paste it, such as `a@example.org, Night <b@example.org>`."""
    parts = re.split(r"[,;]", re.sub(r'"[^"]*"', "", text))
    return [address for part in parts for address in re.findall(r"<([^<>]*)>", part) or part.split()]


def _listed(value: Any) -> Any:
    lines = [value] if isinstance(value, str) else value
    if isinstance(lines, list) and all(isinstance(line, str) for line in lines):
        return [address for line in lines for address in split_addresses(line)]
    return value


Address = Annotated[str, AfterValidator(check_address)]
Addresses = Annotated[tuple[Address, ...], BeforeValidator(_listed)]
When = Literal["always", "new_data", "never"]


class Email(BaseModel):
    """Mail about the pipeline. Health alerts go to these addresses whatever `when` says."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    to: Addresses = Field((), description="Mail addresses.")
    when: When = Field("always", description="Mail after every run, after a run with new data, or never.")
    attach: Annotated[
        tuple[str, ...], BeforeValidator(lambda paths: [paths] if isinstance(paths, str) else paths)
    ] = Field((), description="Files to send with the mail about a run that succeeded.")


class Webhook(BaseModel):
    """An address that is posted JSON. Written as the address alone, or with `url` and `headers`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    url: Annotated[str, AfterValidator(check_url), Role.ADDRESS] = Field(description="Where to post.")
    headers: Annotated[dict[Annotated[str, AfterValidator(_check_header_name)], str], Role.FIELDS] = Field(
        default_factory=dict, description="Headers to send; values may use {{ secret.NAME }}."
    )

    @model_validator(mode="before")
    @classmethod
    def _accept_bare_url(cls, value: Any) -> Any:
        return {"url": value} if isinstance(value, str) else value


class AlarmSettings(AlarmRule):
    """Limits on some sensors' values."""

    to: Addresses = Field((), description="Mail addresses that are told, in place of the usual ones.")
    webhook: Annotated[Webhook | None, Role.GUARDED] = Field(
        None, description="Likewise, an address to post to."
    )

    @property
    def has_own_recipients(self) -> bool:
        return bool(self.to or self.webhook)


class MailedReport(BaseModel):
    """The sensors' report, mailed by the first run after each period."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    to: Addresses = Field(min_length=1, description="Mail addresses.")
    every: Literal["month", "week", "day"] = Field("month", description="Weeks begin on Monday.")
    wait: Duration = Field(
        timedelta(hours=6), description="How long after the period's end, for late uploads."
    )
    sensors: Patterns = Field(("*",), description=PATTERNS_HELP)
    format: Literal["xlsx", "csv"] = Field("xlsx", description="Of the attached file.")


class Notices(BaseModel):
    """Who is told about a pipeline's runs and about changes in its health.

    - New data is rows or items that are new or changed. A dry run sends nothing. Alerts go to `email.to`
      whatever `when` says, and each address gets its own mail.
    - A file in `attach` is read when the mail goes. If it is missing, or all are over 18 MB, the mail says
      so.
    - In the run webhook, `newItems` counts the new, changed or withdrawn items of the dataset or project that
      the run fed, or else its new or changed rows. The checklist counts cover just those items. `projectId`
      is 0 if the run fed no project. A successful run into a project adds `snapshot`, such as `run-8806`.
    - The alert webhook gets `event` (`alert` or `recovery`), `incidentId`, `cause`, `since`, `summary`,
      `text` and `pipelines`, each with `id`, `name`, `health` and, in an alert, `reason`. A recovery also has
      `incidentIds`, with every incident that it ends. A test has the event `test`.
    - Failures share an incident if they are on the same secret, connection or host, or on a full disk, the
      store or the key file. So do pipelines found stale in the same minute with no failed run, and series
      that go silent together. Any other problem has its own.
    - An alert waits 5 seconds after each pipeline joins, a minute at most, so that it can name those that
      fail together. Later ones alert only addresses that have not been told. They start a new incident if the
      open one has only paused pipelines left, or if a pipeline left it over an hour ago.
    - So that one fault pages once, a target that is behind alerts after `errored_after` runs. Series that go
      quiet because runs are not working alert once the source is heard from again.
    - If an outage ends while a sensor is still dead, the recovery waits for the sensor, and one notice covers
      both incidents. Stopping a hung run or deleting a pipeline is no recovery.
    - A notice that fails is tried again after a tenth of its age, from 5 seconds up to 15 minutes, and
      whenever the service starts. Mail that is turned down for good waits for `notify retry` or the next
      start. A repeat has the same `Message-ID` or `Idempotency-Key`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    email: Email = Field(default_factory=Email, description="Mail after runs, and health alerts.")
    webhook: Webhook | None = Field(None, description="Posted the outcome of every run.")
    alert_webhook: Webhook | None = Field(None, description="Posted when health turns bad or recovers.")
    report: MailedReport | None = Field(
        None, description="Mail the sensors' report after each month, week or day."
    )
