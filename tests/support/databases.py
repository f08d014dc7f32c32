"""Fixtures that give the URL of an empty database. Each server starts once, when first asked for."""

import atexit
import functools
import itertools
from contextlib import ExitStack

import pytest
import sqlalchemy

from tests.support.database_servers import ServerMissing, mariadb_server, mysql_server, postgres_server

_numbers = itertools.count(1)


def sql(url, statement):
    """Run one statement, through none of the code under test, and return its rows."""
    engine = sqlalchemy.create_engine(
        url.replace("mysql://", "mysql+pymysql://").replace("postgresql://", "postgresql+psycopg://"),
        isolation_level="AUTOCOMMIT",
        poolclass=sqlalchemy.NullPool,
        # PyMySQL would load all of the system's certificates for each statement.
        connect_args={"ssl_disabled": True} if url.startswith("mysql://root") else {},
    )
    with engine.connect() as connection:
        if url.startswith("mysql"):
            connection.exec_driver_sql("SET sql_mode = 'ANSI_QUOTES,STRICT_ALL_TABLES'")
        if url.startswith("mysql://root"):
            connection.exec_driver_sql("/*!80013 SET sql_require_primary_key = OFF */")
        result = connection.execution_options(no_parameters=True).exec_driver_sql(statement)
        return [tuple(row) for row in result] if result.returns_rows else []


@functools.cache
def _started(server):
    # A session fixture would start one server for each test module that imports it.
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(server())


def _new_database(server, first_database):
    try:
        url = _started(server)
    except ServerMissing as missing:
        pytest.skip(str(missing))
    name = f"test_{next(_numbers)}"
    sql(f"{url}/{first_database}", f"CREATE DATABASE {name}")
    return f"{url}/{name}"


@pytest.fixture
def postgres_url():
    return _new_database(postgres_server, "postgres")


@pytest.fixture
def mariadb_url():
    return _new_database(mariadb_server, "mysql")


@pytest.fixture
def mysql_url():
    return _new_database(mysql_server, "mysql")


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/target.db"


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def database_url(request):
    """Run the test on each kind of database."""
    return request.getfixturevalue(f"{request.param}_url")
