"""Tries a step's settings on a sample while they are being typed, and so may still be incomplete or wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core.tables.table import Table


@dataclass(frozen=True)
class Sample:
    folder: Path
    """Where the step's relative paths start."""
    rows: Table | None = None
    """The first that the step's input gave in a recent run."""
    answer: bytes | None = None
    """The first that a server gave the step in a recent dry run."""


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
    offers_for: str = ""
    """The setting that each finding's name is a value for, if it is."""


class Probing:
    """A base class of the steps that can be probed."""

    @classmethod
    def probe(cls, settings: Mapping[str, Any], sample: Sample) -> Probe | None:
        """None if the sample has nothing to try them on."""
        raise NotImplementedError
