"""The demo."""

from typing import Annotated

import typer

from console.cli.commands.overview import print_pipelines
from console.cli.options import require_terminal
from console.cli.output import badge, faint, say, strong
from console.cli.run_report import outcome_of
from core.system import garbage

commands = typer.Typer()


@commands.command()
def demo(
    headless: Annotated[
        bool, typer.Option("--headless", help="Run each once and print the outcome.")
    ] = False,
) -> None:
    """Try example pipelines in a throwaway workspace.

    They run offline, against servers on this machine. Some are broken on purpose. Nothing is left behind.
    """
    if not headless:
        require_terminal("`pipedeck demo --headless` runs the demo without one.")
    say(faint("Setting up the demo…"), err=True)
    from console.demo.stage import run_in_turn, staged, start_all
    from core.operations.monitoring.overview import overview

    garbage.end_pause()
    with staged() as (workspace, names):
        if headless:
            for run in run_in_turn(workspace, names):
                say(badge(run.status), strong(f"{run.pipeline}:"), run.error or outcome_of(run))
            say()
            seen = overview(workspace)
            print_pipelines(seen.pipelines, seen.at)
            say(faint("\nThe failures are on purpose. `pipedeck demo` shows them in the console."))
        else:
            start_all(workspace, names)
            from console.tui.app import open_console

            open_console(workspace)
