"""The list of steps. Each is imported when a pipeline first uses it, so a run loads only what it needs.

The step `filter` in the group `tables` is the class `Filter` in `core/steps/tables/filter.py`. A step with
several files is a package, with its class in `step.py`.
"""

import json
from collections.abc import Hashable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from core.engine.step import Step

Base = TypeVar("Base")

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

# What must be known of steps without importing them.
PUSHED = ("read_mqtt", "read_inbox")
"""The sources that have an inbox. The service loads the steps only of pipelines that have one."""
PARENT = "pipeline"
"""The step that runs another pipeline."""
_PLACED = ("read_files",)
"""The sources whose package has a `place.py`, since different settings may read the same thing."""


def step_class(use: str) -> "type[Step]":
    module = import_module(f"core.steps.{GROUP_OF[use]}.{use}")
    if hasattr(module, "__path__"):
        module = import_module(f"{module.__name__}.step")
    found: type[Step] = getattr(module, use.title().replace("_", ""))
    return found


def step_with(base: type[Base], group: str) -> type[Base]:
    """The group's first step that has this base class."""
    steps = (step_class(use) for use, its_group in GROUP_OF.items() if its_group == group)
    return next(step for step in steps if issubclass(step, base))


def place_of(series: str, source: Mapping[str, Any], folder: str) -> Hashable:
    """The same for two sources that read this series from one place. In doubt, two places differ."""
    if source["use"] not in _PLACED:
        return folder, json.dumps({**source, "id": None}, sort_keys=True)
    module = import_module(f"core.steps.sources.{source['use']}.place")
    place: Hashable = module.place_of(series, source, folder)
    return place
