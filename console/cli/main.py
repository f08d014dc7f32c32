"""The `pipedeck` command: mounts every module of `commands`, and turns each failure into one message."""

import gc
import importlib
import io
import pkgutil
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from console.cli import commands
from console.cli.jobs import JOBS
from console.cli.options import require_terminal, workspace_of
from console.cli.output import Styled, faint, say
from core.errors import RequestError, explain
from core.system import garbage


class Pipedeck(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return sorted(self.commands)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for job, names in JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), self._summary(name)) for name in names.split()])

    def _summary(self, name: str) -> str:
        return self.commands[name].get_short_help_str(limit=200)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, _home_first(args))

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (typer.TyperException, typer.Exit, typer.Abort, BrokenPipeError):
            raise
        except Exception as error:
            raise typer.Exit(_report(error)) from error


def _home_first(args: list[str]) -> list[str]:
    """Let `--home` stand after the command's name as well as before it."""
    for index, argument in enumerate(args):
        if argument == "--":
            break
        if argument.startswith("--home=") or (argument == "--home" and args[index + 1 :]):
            end = index + (1 if "=" in argument else 2)
            return [*args[index:end], *args[:index], *args[end:]]
    return args


def _report(error: Exception) -> int:
    failure = explain(error)
    say(Styled("Error:", "red", bold=True), failure.message, err=True)
    if failure.hint:
        say(faint(failure.hint), err=True)
    return 2 if isinstance(failure, RequestError) else 1


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say("pipedeck", version("pipedeck"))
        raise typer.Exit


app = typer.Typer(
    name="pipedeck",
    cls=Pipedeck,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


@app.callback(invoke_without_command=True)
def pipedeck(
    context: typer.Context,
    home: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The workspace. Default: PIPEDECK_HOME, else your data folder."),
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Schedule, run and watch data pipelines. With no command, opens the console."""
    if context.invoked_subcommand is not None:
        return
    require_terminal("`pipedeck --help` lists the commands.")
    from console.tui.app import open_console

    open_console(workspace_of(context))


for _module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
    app.add_typer(importlib.import_module(_module.name).commands)


def main() -> None:
    garbage.pause_for_imports()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A terminal that is not UTF-8 lacks some signs.
    try:
        app()
    finally:
        gc.freeze()  # Or the exit would go through every object.
