"""A connection to a database."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import ClassVar, Self
from urllib.parse import quote

from pydantic import Field, model_validator

from core.connections.caller import Caller
from core.connections.failures import ConnectionFailure, Obstacle
from core.connections.model import Choice, Connection, Need, joined
from core.connections.sql.connection import connect, parse_url
from core.connections.sql.database import Database
from core.roles import Credential
from core.templates import PLACEHOLDER, render_url, values_in


class DatabaseConnection(Connection):
    """SQLite, PostgreSQL, MySQL or MariaDB."""

    kind: ClassVar[str] = "database"
    example: ClassVar[str] = "postgresql://user@host/name"
    own_settings: ClassVar[tuple[str, ...]] = ("password", "read_only")

    password: Credential | None = Field(None, description="The password, if it is not in `url`.")
    read_only: bool = Field(False, description="Whether the user is meant to have no right to write.")

    @model_validator(mode="after")
    def _names_a_database(self) -> Self:
        parsed = parse_url(PLACEHOLDER.sub("0", self.url))
        if self.password and (parsed.password or not parsed.username):
            raise ValueError(
                "with `password`, write the user alone in `url`, as in postgresql://user@host/name"
            )
        if names := values_in([self.url, self.password]):
            raise ValueError(f"{{{{ {min(names)} }}}} has no value here; only secrets have one")
        return self

    def address(self, relative: str, folder: Path) -> str:
        url = joined(self.parts, relative)
        if self._is_a_file:
            url = url._replace(path="/" + self.path_from(folder, url.path[1:]))
        if self.password:
            written = self.password if PLACEHOLDER.search(self.password) else quote(self.password, safe="")
            url = url._replace(login=f"{url.login.rstrip(':@')}:{written}@")
        return str(url)

    def test(self, caller: Caller, needs: Sequence[Need]) -> str:
        """With no pipeline yet, it is taken to be meant for writing."""
        needs = list(dict.fromkeys(needs)) or [Need("", writes=not self.read_only)]
        if self._is_a_file and all(need.writes for need in needs):
            path = caller.path(self.parts.path[1:])
            if not path.exists():
                return _check_room_for(path)
        with closing(self.open(caller)) as database:
            for need in needs:
                _try(database, need)
            rights = "read and write" if any(need.writes for need in needs) else "read"
            return f"The user may {rights} {database.label}."

    def browse(self, caller: Caller, place: str) -> list[Choice]:
        with closing(self.open(caller)) as database, database.explaining("list the tables of"):
            return [Choice(name) for name in database.tables()]

    @property
    def _is_a_file(self) -> bool:
        return self.parts.scheme.lower().startswith("sqlite")

    def open(self, caller: Caller) -> Database:
        url = render_url(self.address("", caller.path(".")), caller.lookup)
        with caller.gate.connecting():
            return connect(url, caller.path, create=False)


def _try(database: Database, need: Need) -> None:
    with database.explaining("use"):
        table = database.locate(need.place) if need.place else None
        if table and not need.writes:
            database.execute(f"SELECT 1 FROM {table} WHERE 1 = 0")
        elif not need.writes:
            database.tables()
        elif not database.may_write(table):
            hint = "" if table else "If it is only to be read, set `read_only: true` on the connection."
            place = f"{need.place} in {database.label}" if table else database.label
            raise database.failure(f"The user may not write to {place}.", Obstacle.NO_PERMISSION, hint)


def _check_room_for(path: Path) -> str:
    folder = next(each for each in path.parents if each.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        message = f"{path} does not exist, and cannot be made in {folder}."
        raise ConnectionFailure(
            message, "Check the path and its permissions.", Obstacle.NO_PERMISSION, path.name
        )
    return f"{path} does not exist yet. The first run that writes to it makes it."
