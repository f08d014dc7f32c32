"""The arguments, options and questions that commands share."""

import sys
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from console.cli.output import warn
from console.wording import plain
from core.errors import PipedeckError, RequestError
from core.system import garbage

if TYPE_CHECKING:
    from core.workspace import Workspace

_ONLY_LOOK = {
    "status",
    "list",
    "show",
    "runs",
    "logs",
    "rows",
    "trace",
    "sensors",
    "gaps",
    "readings",
    "plot",
    "alarms",
    "report",
    "versions",
    "outbox",
}


def workspace_of(context: typer.Context) -> "Workspace":
    """The workspace that this command works in, opened on first use."""
    import logging

    root = context.find_root()
    if root.obj is None:
        # The pool would print a traceback for a Ctrl+C that lands in it, before passing it on.
        logging.getLogger("sqlalchemy.pool").setLevel(logging.CRITICAL)
        root.obj = root.with_resource(_opened(root.params.get("home"), context.info_name))
        garbage.end_pause()
    workspace: Workspace = root.obj
    return workspace


def _opened(home: Path | None, command: str | None) -> "AbstractContextManager[Workspace]":
    """A command that only looks makes no workspace, or a mistyped folder would pass for an empty one for good."""
    from core.operations.admin.workspaces import blank_workspace, missing_home
    from core.workspace import Workspace

    if command not in _ONLY_LOOK or (folder := missing_home(home)) is None:
        return closing(Workspace.open(home))
    absence = f"There is no workspace in {folder}."
    advice = "Check --home and PIPEDECK_HOME, or begin one with `pipedeck apply FILE`."
    if command == "status":
        raise PipedeckError(absence, advice)
    warn(f"{absence} {advice}")
    return blank_workspace()


def require_terminal(hint: str) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise RequestError("The console needs a terminal.", hint)


def confirm(question: str, yes: bool) -> None:
    """Go on only with consent: `--yes`, or an answer on standard input."""
    if yes:
        return
    try:
        agreed = typer.confirm(plain(question), err=True)
    except typer.Abort:
        if sys.stdin.isatty():
            raise
        typer.echo(err=True)
        raise RequestError("Nothing was changed: no answer was given.", "Add --yes to go ahead.") from None
    if not agreed:
        raise typer.Abort


def _pipeline_names(context: typer.Context, incomplete: str) -> list[str]:
    from core.operations.pipelines import pipeline_names

    return [name for name in pipeline_names(workspace_of(context)) if name.startswith(incomplete)]


PipelineName = Annotated[
    str, typer.Argument(metavar="NAME", help="The pipeline's name.", autocompletion=_pipeline_names)
]
PipelineNames = Annotated[
    list[str], typer.Argument(metavar="NAME...", help="Names of pipelines.", autocompletion=_pipeline_names)
]
RunId = Annotated[
    int, typer.Argument(metavar="RUN", min=1, max=2**63 - 1, help="The run's id, as `runs` lists it.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Series = Annotated[
    list[str] | None, typer.Option("--series", metavar="S", help="Only this series. Repeat it for more.")
]
Until = Annotated[
    str | None,
    typer.Option(metavar="T", help="When it ends by itself: such as 09:00, 2h or 2026-03-01T09:00."),
]
