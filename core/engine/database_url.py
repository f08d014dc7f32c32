"""The `url` setting of the steps that use a database."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field

from core.connections.model import Connected
from core.connections.sql.connection import connect, parse_url
from core.connections.sql.database import Database
from core.engine.connecting import caller_for
from core.engine.context import StepRun
from core.roles import Role
from core.templates import PLACEHOLDER, render_url


def _checked(url: str) -> str:
    if not PLACEHOLDER.match(url):
        parse_url(PLACEHOLDER.sub("0", url))
    return url


DatabaseUrl = Annotated[
    str,
    AfterValidator(_checked),
    Role.ADDRESS,
    Field(
        description="sqlite:///readings.db, postgresql://user:{{ secret.NAME }}@host/name, "
        "or the same with mysql:// or mariadb://."
    ),
]


class DatabaseStep(Connected):
    kinds: ClassVar[tuple[str, ...]] = ("database",)


def open_database(url: str, run: StepRun, *, create: bool) -> Database:
    with caller_for(run).gate.connecting():
        return connect(render_url(url, run.secrets.lookup()), run.path, create=create)


def sqlite_file(url: str, run: StepRun) -> Path | None:
    with suppress(ValueError):  # Opening it says what is wrong with the url.
        parsed = parse_url(render_url(url, run.secrets.lookup()))
        if parsed.get_backend_name() == "sqlite":
            return run.path(str(parsed.database))
    return None


def address_of(url: str) -> str:
    """The database without its login and options, which may change while it stays the same one."""
    if PLACEHOLDER.match(url):
        return url
    parsed = parse_url(PLACEHOLDER.sub("0", url))
    return f"{parsed.get_backend_name()}://{parsed.host or ''}/{parsed.database or ''}"
