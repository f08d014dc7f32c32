"""Finds the text that a column of PostgreSQL would refuse or alter. For unusual types, the server is asked."""

import codecs
import re
from collections.abc import Iterator
from typing import Any

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from psycopg import sql

from core.connections.sql.postgres.spelling import as_array
from core.connections.sql.server_types import unencodable
from core.formats.raw import may_hold

PLAIN_TEXT = re.compile(r"text|citext|character( varying)?(\(\d+\))?")
SIZE = re.compile(r"\(\d+(,-?\d+)?\)|(?<=^interval) [a-z ]+")
DATE_OR_NANOSECONDS = r"\d{4}-\d\d-\d\d|\.\d{6}0*[1-9]"
# For a type that drops part of a value without a word, a type that keeps that part.
WIDER = {
    '"char"': "text",
    "name": "text",
    "character": "bpchar",
    "bit": "varbit",
    "real": "double precision",
    "date": "timestamptz",
    "time without time zone": "timetz",
    "timestamp without time zone": "timestamptz",
}
# A failed cast would end the transaction, so a block tries each value and leaves the bad ones in a setting.
TRY_EACH = """
    DECLARE offered text; misfits text[] := '{{}}';
    BEGIN
        FOREACH offered IN ARRAY {values}::text[] LOOP
            BEGIN
                IF NOT ({survives}) THEN RAISE data_exception; END IF;
            EXCEPTION WHEN data_exception OR integrity_constraint_violation OR syntax_error THEN
                misfits := array_append(misfits, offered);
            END;
        END LOOP;
        PERFORM set_config('pipedeck.misfits', misfits::text, true);
    END"""


def text_misfits(
    connection: psycopg.Connection[Any], declared: str, values: pa.ChunkedArray
) -> Iterator[pa.ChunkedArray]:
    for unsendable in _unsendable(connection, values):
        yield unsendable
        values = pc.if_else(unsendable, None, values)
    if PLAIN_TEXT.fullmatch(declared) or values.null_count == len(values):
        return
    if re.match(r"time[ (]", declared):
        yield pc.match_substring_regex(values, DATE_OR_NANOSECONDS)
    distinct = sql.quote(as_array(pc.unique(values.drop_null()).to_pylist()), connection)
    block = TRY_EACH.format(values=distinct, survives=_survives(declared))
    connection.execute(f"DO {sql.quote(block, connection)}")
    [(refused,)] = connection.execute("SELECT current_setting('pipedeck.misfits')::text[]")
    yield pc.is_in(values, pa.array(refused, pa.string()))


def _unsendable(connection: psycopg.Connection[Any], values: pa.ChunkedArray) -> Iterator[pa.ChunkedArray]:
    if may_hold(values, b"\0"):
        yield pc.match_substring(values, "\0")
    encoding = str(connection.info.parameter_status("server_encoding")).replace("WIN", "cp")
    try:
        codec = codecs.lookup(encoding).name
    except LookupError:  # Such as SQL_ASCII, which takes any bytes.
        return
    if codec != "utf-8":
        yield unencodable(values, codec)


def _survives(declared: str) -> str:
    """SQL that is false, or fails, unless the text `offered` keeps its value in a column of this type."""
    if declared == "money":
        return "offered::money::numeric = regexp_replace(offered, '[^0-9.-]', '', 'g')::numeric"
    if declared == "money[]":
        return "offered::money[]::numeric[] = replace(offered, '$', '')::numeric[]"
    element = SIZE.sub("", declared.removesuffix("[]"))
    wider = WIDER.get(element, element) + ("[]" if declared.endswith("[]") else "")
    if wider == declared:
        return f"offered::{declared}::text IS NOT NULL"
    return f"offered::{declared}::text::{wider} = offered::{wider}"
