"""The arguments that the commands for blocks, datasets and projects share."""

from collections.abc import Sequence
from typing import Annotated

import typer

from core.errors import RequestError

ItemNames = Annotated[list[str] | None, typer.Argument(metavar="[ITEM]...", help="Names of items.")]
ItemFilter = Annotated[str | None, typer.Option(help="Such as \"metadata->speaker = 'bob'\".")]
Metadata = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="For each item.")]

LATER_ITEMS = "To keep out those that arrive later too, add a filter step to the pipeline."


def pairs_in(option: str, given: Sequence[str] | None) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in given or ()]
    if not all(key and sign for key, sign, _ in pairs):
        raise RequestError(f"{option} needs a key and a value.", f"Write it as {option} KEY=VALUE.")
    return {key: value for key, _, value in pairs}
