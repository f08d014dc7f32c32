"""The list of steps. Each is imported when a pipeline first uses it, so a run loads only what it needs.

The step `filter` in the group `tables` is the class `Filter` in `core/steps/tables/filter.py`. A step with
several files is a package, with its class in `step.py`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from core.engine.step import Step

GROUP_OF = {
    "read_files": "sources",
    "read_http": "sources",
    "read_sql": "sources",
    "read_mqtt": "sources",
    "read_inbox": "sources",
    "read_dataset": "sources",
    "list_files": "sources",
    "rows": "sources",
    "filter": "tables",
    "compute": "tables",
    "select": "tables",
    "check": "tables",
    "unpivot": "tables",
    "pivot": "tables",
    "dedupe": "tables",
    "sort": "tables",
    "aggregate": "tables",
    "collect": "tables",
    "explode": "tables",
    "join": "tables",
    "union": "tables",
    "lookup": "tables",
    "sensors": "tables",
    "query": "tables",
    "parse_json": "tables",
    "parse_xml": "tables",
    "pipeline": "tables",
    "crawl": "web",
    "extract": "web",
    "request": "web",
    "geocode": "web",
    "places": "web",
    "image": "web",
    "block": "items",
    "checklist": "items",
    "write_sql": "targets",
    "write_files": "targets",
    "write_http": "targets",
    "write_influx": "targets",
    "write_dataset": "targets",
    "write_project": "targets",
    "write_edge_impulse": "targets",
}
PUSHED = ("read_mqtt", "read_inbox")
"""The sources that have an inbox. The service loads the steps only of pipelines that have one."""


def step_class(use: str) -> "type[Step]":
    module = import_module(f"core.steps.{GROUP_OF[use]}.{use}")
    if hasattr(module, "__path__"):
        module = import_module(f"{module.__name__}.step")
    found: type[Step] = getattr(module, use.title().replace("_", ""))
    return found
