"""Opens a database from its URL. A server's driver is imported only when it is needed."""

from collections.abc import Callable
from pathlib import Path

from sqlalchemy.engine import URL, make_url
from sqlalchemy.exc import ArgumentError

from core.connections.sql.database import Database
from core.connections.sql.sqlite import SQLite
from core.errors import PipedeckError
from store.errors import install_hint

EXAMPLES = "sqlite:///readings.db, postgresql://user:password@host/name or mysql://user:password@host/name"
DIALECTS = {
    "sqlite": "sqlite",
    "postgresql": "postgres",
    "postgres": "postgres",
    "mysql": "mysql",
    "mariadb": "mysql",
}


def parse_url(text: str) -> URL:
    """Raise a ValueError, which never quotes the URL, unless it names a database that can be opened."""
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise ValueError(f"this is not a database URL; write it like {EXAMPLES}") from None
    if url.get_backend_name() not in DIALECTS:
        raise ValueError(f"only SQLite, PostgreSQL, MySQL and MariaDB are supported: {EXAMPLES}")
    if "@" in f"{url.host}{url.database}" and url.get_backend_name() != "sqlite":
        raise ValueError("write an @ in a password as %40, and a / as %2F")
    if url.get_backend_name() == "sqlite" and (url.host or url.database in (None, "", ":memory:")):
        raise ValueError("name a file: sqlite:///relative/path.db or sqlite:////absolute/path.db")
    return url


def connect(text: str, resolve: Callable[[str], Path], *, create: bool) -> Database:
    """Open a database. `resolve` finds an SQLite file, which is made if `create` says so.

    A server that stands in the way, now or later, gives a `ConnectionFailure` that says how.
    """
    try:
        url = parse_url(text)
    except ValueError as error:
        raise PipedeckError(f"The database's url cannot be used: {error}.") from None
    dialect = DIALECTS[url.get_backend_name()]
    if dialect == "sqlite":
        return SQLite(resolve(str(url.database)), create=create)
    try:
        if dialect == "postgres":
            from core.connections.sql.postgres.database import Postgres

            return Postgres(url)
        from core.connections.sql.mysql.database import MySQL

        return MySQL(url)
    except ImportError as error:
        raise PipedeckError(
            f"The driver for {url.get_backend_name()} databases is not installed.",
            hint=install_hint(dialect),
        ) from error
