"""Commands that run the service and the cluster's workers."""

import gc
from contextlib import AbstractContextManager
from typing import Annotated

import typer

from console.cli.options import workspace_of
from console.cli.output import faint, say
from console.wording import plain

commands = typer.Typer()
service = typer.Typer()
commands.add_typer(service, name="service", help="Run the service in the background.", no_args_is_help=True)


@commands.command()
def serve(
    context: typer.Context,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, metavar="N", help="Serve the API. Default: api.port.")
    ] = None,
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Where the API listens. Default: api.host.")
    ] = None,
) -> None:
    """Run the service in the foreground: schedules, runs, alerts and the API."""
    from core.operations.admin.service import run_service

    workspace = workspace_of(context)

    def open_api(host: str, port: int) -> AbstractContextManager[str]:
        from console.api.server import serving  # A service with no API does without the web framework.

        gc.freeze()  # Or each full collection, which a long list brings on, would walk through all of it.
        return serving(workspace, host, port)

    _log_to_stderr()
    run_service(workspace, open_api, host, port)


@commands.command()
def worker(
    context: typer.Context,
    queue: Annotated[
        list[str] | None,
        typer.Option(metavar="Q", help="Take the runs of this queue; may be repeated. Default: default."),
    ] = None,
    concurrency: Annotated[
        int | None, typer.Option(min=1, max=256, metavar="N", help="Runs at once. Default: workers.max.")
    ] = None,
) -> None:
    """Take runs from a PostgreSQL store, on this machine."""
    from core.operations.admin.service import run_cluster_worker

    workspace = workspace_of(context)
    _log_to_stderr()
    run_cluster_worker(workspace, queue or [], concurrency)


@service.command()
def start(context: typer.Context) -> None:
    """Start the service, unless one is alive."""
    from core.operations.admin.service import log_file, start_service

    workspace = workspace_of(context)
    if start_service(workspace):
        say("The service is running.", faint(f"Its log is {log_file(workspace)}"))
    else:
        say("The service was already running.")


@service.command()
def stop(context: typer.Context) -> None:
    """Stop the service. Runs finish their round first."""
    from core.operations.admin.service import stop_service

    say("The service has stopped." if stop_service(workspace_of(context)) else "No service was running.")


@service.command()
def install(context: typer.Context) -> None:
    """Write a systemd user unit, so that the service outlasts logouts and reboots.

    The unit keeps this shell's PATH, zone and locale, and its variables for proxies, certificates, AWS,
    PostgreSQL and CUDA, in the workspace's private service.env. Install it again when you change one.
    """
    from core.operations.admin.service import install_service

    unit, next_commands = install_service(workspace_of(context))
    say(f"Wrote {unit}. To turn it on:\n")
    for command in next_commands:
        say(f"  {command}")


def _log_to_stderr() -> None:
    import logging

    class PlainText(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return plain(super().format(record))

    handler = logging.StreamHandler()
    handler.setFormatter(PlainText("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(handlers=[handler], level=logging.ERROR)
    # Each of these libraries would retell a lost database, at length.
    for library in ("procrastinate", "psycopg", "sqlalchemy"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    logging.getLogger("core").setLevel(logging.DEBUG if handler.stream.isatty() else logging.INFO)
