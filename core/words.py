"""Counts and lists within a sentence."""

from collections.abc import Sequence


def counted(amount: int, noun: str) -> str:
    """1 row, 2 rows, 2 series."""
    return f"{amount:,} {noun}{'' if amount == 1 or noun.endswith('s') else 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
