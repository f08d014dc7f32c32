"""The list of steps. Each is imported when a pipeline first uses it, so a run loads only what it needs.

The step `filter` in the group `tables` is the class `Filter` in `core/steps/tables/filter.py`. A step with
several files is a package, with its class in `step.py`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from core.engine.step import Step

GROUPS = {
    "sources": ("read_files", "read_http", "read_sql", "read_dataset", "list_files", "rows"),
    "tables": (
        *(
            "filter",
            "compute",
            "select",
            "check",
            "unpivot",
            "pivot",
            "dedupe",
            "sort",
            "aggregate",
            "collect",
        ),
        *("explode", "join", "union", "lookup", "query", "parse_json", "parse_xml", "pipeline"),
    ),
    "web": ("crawl", "extract", "request", "geocode", "places", "image"),
    "items": ("block",),
    "targets": ("write_sql", "write_files", "write_http", "write_dataset", "write_project"),
}
GROUP_OF = {use: group for group, uses in GROUPS.items() for use in uses}


def step_class(use: str) -> "type[Step]":
    module = import_module(f"core.steps.{GROUP_OF[use]}.{use}")
    if hasattr(module, "__path__"):
        module = import_module(f"{module.__name__}.step")
    found: type[Step] = getattr(module, use.title().replace("_", ""))
    return found
