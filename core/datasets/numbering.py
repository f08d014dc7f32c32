"""Blocks and projects answer to a name and to a number, since Edge Impulse's steps use the number."""

import re
from collections.abc import Sequence
from typing import TypeVar

from store.tables.blocks import BlockRow
from store.tables.projects import ProjectRow

Numbered = TypeVar("Numbered", BlockRow, ProjectRow)


def as_id(name_or_id: str | int) -> int | None:
    return int(name_or_id) if re.fullmatch(r"[1-9][0-9]{0,8}", str(name_or_id)) else None


def pick(known: Sequence[Numbered], name_or_id: str | int) -> Numbered | None:
    by_name = (each for each in known if each.name == name_or_id)
    by_id = (each for each in known if each.id == as_id(name_or_id))
    return next(by_name, None) or next(by_id, None)


def next_id(known: Sequence[Numbered]) -> int:
    return max((each.id for each in known), default=0) + 1
