"""The automatic split. It depends on one hash alone, so more data never moves what is already placed."""

import hashlib
import math
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from core.datasets.items import hash_file

CATEGORIES = ("training", "validation", "testing")
_BY_FILE = " by file"


@dataclass(frozen=True)
class Split:
    shares: Mapping[str, int]
    is_by_file: bool = False
    """Whether the files of one source may part."""

    @cached_property
    def version(self) -> str:
        """The same for 80/20 and 4/1. Sides are drawn anew when it changes."""
        unit = math.gcd(*self.shares.values())
        shares = "/".join(str(self.shares.get(category, 0) // unit) for category in CATEGORIES)
        return shares + _BY_FILE if self.is_by_file else shares

    def keeps(self, version: str | None) -> bool:
        """Whether a side that was drawn under this version stands. The first release noted none."""
        return version in (self.version, self.version.removesuffix(_BY_FILE), None)

    def side_of_file(self, path: str | Path) -> str:
        return _side(hash_file(path, hashlib.md5(usedforsecurity=False))[1], self.shares)

    def side_of_group(self, group: str) -> str:
        return _side(hashlib.md5(group.encode(), usedforsecurity=False).hexdigest(), self.shares)


def group_key(group: str) -> str:
    """`Ann Lee` and `ann  lee` are one speaker, typed twice. Two who only seem so lose nothing on one side."""
    return " ".join(unicodedata.normalize("NFKC", group).casefold().split())


def _side(md5: str, shares: Mapping[str, int]) -> str:
    # Edge Impulse's uploader skips `f` digits and sends 12 of the other 15 to training. Reading them all
    # as a fraction in base 15 gives the same answer for 80/20, and allows any other shares.
    digits = md5.replace("f", "") or "0"
    place = int(digits, 15) * sum(shares.values()) // 15 ** len(digits)
    for category in CATEGORIES[:-1]:
        place -= shares.get(category, 0)
        if place < 0:
            return category
    return CATEGORIES[-1]
