"""The `url` setting of the steps that use a database."""

from typing import Annotated

from pydantic import AfterValidator, Field

from core.connections.sql.connection import connect, parse_url
from core.connections.sql.database import Database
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


def open_database(url: str, run: StepRun, *, create: bool) -> Database:
    return connect(render_url(url, run.secrets.lookup()), run.path, create=create)


def address_of(url: str) -> str:
    """The database without its login and options, which may change while it stays the same one."""
    if PLACEHOLDER.match(url):
        return url
    parsed = parse_url(PLACEHOLDER.sub("0", url))
    return f"{parsed.get_backend_name()}://{parsed.host or ''}/{parsed.database or ''}"
