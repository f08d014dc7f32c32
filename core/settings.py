"""A workspace's settings. The key `smtp.host` is the field `smtp_host`."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BaseModel, ByteSize, ConfigDict, Field

from core.durations import Duration
from core.errors import suggest

SMTP_PASSWORD = "smtp_password"
"""The secret that holds the password of `smtp.user`."""
SMTP_CLIENT_SECRET, SMTP_REFRESH_TOKEN = "smtp_client_secret", "smtp_refresh_token"


def smtp_secrets(values: Mapping[str, str]) -> list[str]:
    """The secrets that the mail login needs, given the settings by their keys."""
    if "smtp.token_url" not in values:
        return [SMTP_PASSWORD]
    is_refreshed = values.get("smtp.grant") == "refresh_token"
    return [SMTP_CLIENT_SECRET, SMTP_REFRESH_TOKEN] if is_refreshed else [SMTP_CLIENT_SECRET]


def _known_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        zones = available_timezones()
    spellings = {name.casefold(), name.casefold().replace(" ", "_")}
    if found := [zone for zone in zones if spellings & {zone.casefold(), zone.casefold().split("/")[-1]}]:
        return min(found)
    nearest = suggest(name, zones)
    example = "Name one such as Europe/Berlin or UTC. A fixed offset goes in a step's `timezone`."
    advice = nearest if nearest.endswith("?") else example
    raise ValueError(f"there is no time zone {name!r}. {advice}")


def _a_minute_or_more(wait: timedelta) -> timedelta:
    if wait < timedelta(minutes=1):
        raise ValueError("give a minute or more, such as 15m")
    return wait


Port = Annotated[int, Field(ge=1, le=65535)]
Wait = Annotated[Duration, AfterValidator(_a_minute_or_more)]


class WorkspaceSettings(BaseModel):
    """`pipedeck config set KEY VALUE` changes one of these, and `config unset KEY` puts back its default.

    **Mail.** Certificates are always checked. `smtp.security` is one of:

    - `auto`, on port 587: STARTTLS if it is offered, or TLS from the start on port 465. There is no login to
      another machine without TLS.
    - `starttls`, on port 587: STARTTLS, or nothing is sent.
    - `tls`, on port 465: TLS from the start.
    - `none`, on port 25: plain text, the login included.

    Microsoft 365 and Gmail want a token in place of a password. Set `smtp.client_id`, the secret
    `smtp_client_secret`, and:

    - For Microsoft 365, `smtp.token_url` to `https://login.microsoftonline.com/TENANT/oauth2/v2.0/token`, and
      `smtp.scope` to `https://outlook.office365.com/.default`.
    - For Gmail, `smtp.token_url` to `https://oauth2.googleapis.com/token`, `smtp.grant` to `refresh_token`,
      and the secret `smtp_refresh_token`.

    **Runs.** Time and memory are checked at least once a second, so a run can pass a limit briefly. Memory
    counts all child processes. A dry run may start beyond `workers.max`. After 2 minutes without progress a
    run no longer counts towards it, up to three times that many workers in all. Workers end after 30 idle
    seconds, the last after 5 minutes, or when a run leaves them above 400 MB.

    **Retention.** `retention.age` also removes old changes of health, and `retention.size` takes the oldest
    runs of the pipelines that use the most room. Each pipeline keeps its latest run, and dry runs go after an
    hour. The list of activity is kept for 400 days, or for `retention.age` if that is longer. The service
    prunes every 5 minutes; without one, `pipedeck run` prunes on every 50th run.
    """

    model_config = ConfigDict(frozen=True, alias_generator=lambda name: name.replace("_", ".", 1))

    timezone: Annotated[str, AfterValidator(_known_zone)] = Field(
        "UTC", description="For cron schedules, weekends, and source times that have no zone."
    )
    smtp_host: str | None = Field(None, description="The mail server.")
    smtp_port: Port | None = Field(None, description="Its port; by default the usual one for smtp.security.")
    smtp_from: str | None = Field(None, description="The sender of mail.")
    smtp_user: str | None = Field(None, description="The login. Its password is the secret smtp_password.")
    smtp_token_url: str | None = Field(
        None, description="Where OAuth2 tokens are issued, to log in with no password."
    )
    smtp_client_id: str | None = Field(
        None, description="The OAuth2 client. Its secret is the secret smtp_client_secret."
    )
    smtp_scope: str | None = Field(None, description="The OAuth2 scope, if the issuer asks for one.")
    smtp_grant: Literal["client_credentials", "refresh_token"] = Field(
        "client_credentials",
        description="The OAuth2 grant. refresh_token uses the secret smtp_refresh_token.",
    )
    smtp_security: Literal["auto", "starttls", "tls", "none"] = Field(
        "auto", description="How mail is encrypted: auto, starttls, tls or none."
    )
    smtp_ca_file: str | None = Field(None, description="Certificates to trust for the mail server.")
    alerts_email: str | None = Field(None, description="Who gets health alerts, with commas between.")
    alerts_webhook: str | None = Field(None, description="Where health alerts are posted.")
    alerts_repeat: Wait | None = Field(
        None, description="An alert that nobody has acknowledged is sent again this often."
    )
    alerts_escalate_to: str | None = Field(
        None, description="Mail addresses or a webhook, for an alert that nobody has acknowledged."
    )
    alerts_escalate_after: Wait = Field(timedelta(minutes=30), description="When alerts.escalate_to is told.")
    heartbeat_url: str | None = Field(None, description="Called regularly while the service is alive.")
    api_port: Port | None = Field(None, description="The API is on when a port is set.")
    api_host: str = Field("127.0.0.1", description="The address that the API listens on.")
    workers_max: int = Field(8, ge=1, le=256, description="How many runs may work at once.")
    run_timeout: Annotated[Duration, Field(gt=timedelta(0))] | None = Field(
        None, description="A run is ended after this long."
    )
    run_memory: Annotated[ByteSize, Field(ge=100_000_000)] | None = Field(
        None, description="A run is ended when it takes more memory, such as 2GB."
    )
    retention_age: Duration = Field(timedelta(days=30), description="How long finished runs are kept.")
    history_size: ByteSize = Field(
        ByteSize(20_000_000_000),
        description="The most disk for all histories. Beyond it, the oldest rows that no step needs are erased.",
    )
    retention_size: ByteSize = Field(
        ByteSize(2_000_000_000),
        description="The most disk for recorded rows and logs, and for each block step's old output.",
    )
