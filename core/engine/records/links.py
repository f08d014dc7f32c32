"""How a step's rows relate to its input's, kept with the run for a later trace."""

import json
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path

from core.system.privacy import private_file

_FILE = "links.json"


class Relation(StrEnum):
    ROW = "row"
    """The input row with the same origin."""
    MATCH = "match"
    """The input row that agrees on the columns."""
    GROUP = "group"
    """All input rows that agree on the columns."""
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Link:
    relation: Relation = Relation.ROW
    columns: dict[str, str] = field(default_factory=dict)
    """Input columns, by the output column that holds the same value."""

    @classmethod
    def group(cls, by: list[str]) -> "Link":
        return cls(Relation.GROUP, {name: name for name in by})


def save_links(run_folder: Path, links: dict[str, dict[str, Link]]) -> None:
    if special := {
        step: by_wire for step, by_wire in links.items() if any(link != Link() for link in by_wire.values())
    }:
        private_file(run_folder / _FILE).write_text(json.dumps(special, default=asdict))


def load_links(run_folder: Path) -> dict[tuple[str, str], Link]:
    """By step and wire."""
    path = run_folder / _FILE
    saved = json.loads(path.read_text()) if path.exists() else {}
    return {
        (step, wire): Link(Relation(link["relation"]), link["columns"])
        for step, by_wire in saved.items()
        for wire, link in by_wire.items()
    }
