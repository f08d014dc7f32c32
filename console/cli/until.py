"""The option that gives a pause or a hold its end."""

from typing import Annotated

import typer

Until = Annotated[
    str | None,
    typer.Option(metavar="T", help="When it ends by itself: such as 09:00, 2h or 2026-03-01T09:00."),
]
