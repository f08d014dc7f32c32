"""A date that is compared with a time stands for midnight in the workspace's zone. To DuckDB it is midnight in UTC."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache

import pyarrow as pa

from core.tables import sql
from core.tables.sql import Tree

_NAMES_A_ZONE = re.compile(r'"(timezone|TIMESTAMPTZ|TIMESTAMP WITH TIME ZONE|SUBQUERY)"', re.IGNORECASE)


def with_local_dates(select: str, inputs: Iterable[pa.Schema], zone: str) -> str:
    """`at >= valid_from` becomes `at >= timezone('Europe/Berlin', valid_from::TIMESTAMP)`."""
    fields = [field for schema in inputs for field in schema]
    dates = {field.name.lower() for field in fields if pa.types.is_date(field.type)}
    times = {field.name.lower() for field in fields if pa.types.is_timestamp(field.type) and field.type.tz}
    if zone == "UTC" or not (dates and times):
        return select
    return _rewritten(select, frozenset(dates - times), frozenset(times - dates), zone)


@lru_cache(maxsize=1024)
def _rewritten(select: str, dates: frozenset[str], times: frozenset[str], zone: str) -> str:
    tree = sql.parse_select(select)
    comparisons = [node for node in sql.walk(tree) if node.get("class") in ("COMPARISON", "BETWEEN")]
    is_changed = False
    for node in comparisons:
        sides = [side for side in ("left", "right", "input", "lower", "upper") if side in node]
        if any(_is_time(node[side], times) for side in sides):
            for side in (side for side in sides if _is_date(node[side], dates)):
                node[side], is_changed = _at_midnight(node[side], zone), True
    return sql.unparse(tree) if is_changed else select


def _is_time(operand: Tree, times: frozenset[str]) -> bool:
    is_plain = operand["class"] == "COLUMN_REF" or bool(operand.get("is_operator"))
    return is_plain and not times.isdisjoint(_columns_in(operand))


def _is_date(operand: Tree, dates: frozenset[str]) -> bool:
    """Also what is worked out from dates alone, such as `valid_to + INTERVAL 1 DAY`."""
    columns = _columns_in(operand)
    return bool(columns) and columns <= dates and not _NAMES_A_ZONE.search(json.dumps(operand))


def _columns_in(operand: Tree) -> set[str]:
    return {
        node["column_names"][-1].lower() for node in sql.walk(operand) if node.get("class") == "COLUMN_REF"
    }


def _at_midnight(date: Tree, zone: str) -> Tree:
    converted: Tree = sql.parse_select(f"SELECT timezone('{zone}', day::TIMESTAMP)")["select_list"][0]
    next(node for node in sql.walk(converted) if node.get("class") == "CAST")["child"] = date
    return converted
