"""Tries a step's settings on a sample while they are being typed, and so may still be incomplete or wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core.tables.table import Table
from core.templates import as_text


@dataclass(frozen=True)
class ProbeInput:
    folder: Path
    """Where the step's relative paths start."""
    rows: Table | None = None
    """The first that the step's input gave in a recent run. For a source, the answer that a preview recorded."""

    def texts(self, column: object) -> list[str]:
        if self.rows is None:
            return []
        return [as_text(text) for text in self.rows.column(str(column or "body")).to_pylist() if text]


@dataclass(frozen=True)
class Finding:
    name: str
    count: str
    """Such as `29 of 30`."""
    samples: Sequence[str] = ()
    is_amiss: bool = False


@dataclass(frozen=True)
class Probe:
    findings: Sequence[Finding]
    warning: str = ""
    offers: Sequence[Finding] = ()
    offers_for: str = ""
    """The setting that each offer's name is a value for."""


class Probing:
    """A base class of the steps that can be probed."""

    @classmethod
    def probe(cls, settings: Mapping[str, Any], sample: ProbeInput) -> Probe | None:
        """None if a preview must first give it a sample."""
        raise NotImplementedError
