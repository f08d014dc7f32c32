"""Carries runs to other machines as procrastinate jobs, in the store's own database.

A job only says "try this run". Who has a run, and how it ended, is settled in the store, as on one machine.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress

from core.errors import PipedeckError
from core.service.nodes.presence import LEASE
from core.workspace import Workspace
from store.driver import conninfo, driver_transaction, install_once
from store.errors import install_hint
from store.runs import Startable

try:
    import procrastinate
    from procrastinate import exceptions, jobs
    from procrastinate.schema import SchemaManager
except ImportError as error:
    raise PipedeckError("Workers on several machines need procrastinate.", install_hint("cluster")) from error

_TASK = "pipedeck.run"


def install_queue(workspace: Workspace) -> None:
    install_once(workspace.store, "procrastinate_jobs", SchemaManager.get_schema())


def offer(workspace: Workspace, run: Startable, queue: str) -> None:
    """Nothing is added while an earlier offer of the run is still waiting."""
    app = procrastinate.App(connector=procrastinate.SyncPsycopgConnector())
    with suppress(exceptions.AlreadyEnqueued), driver_transaction(workspace.store) as connection:
        job = app.configure_task(
            _TASK, queue=queue, queueing_lock=f"run {run.id}", priority=int(run.dry), connection=connection
        )
        job.defer(run_id=run.id)


async def take_offers(
    workspace: Workspace, queues: Sequence[str], at_once: int, supervise: Callable[[int], Awaitable[None]]
) -> None:
    """Call `supervise` for each run on offer, until cancelled or until the database goes away."""
    connector = procrastinate.PsycopgConnector(conninfo=conninfo(workspace.store), min_size=1, max_size=3)
    app = procrastinate.App(connector=connector)
    app.task(name=_TASK)(supervise)
    # The supervisor meets the same lost database, and reports it.
    with suppress(exceptions.ConnectorException):
        async with AsyncExitStack() as cleanup:
            cleanup.push_async_callback(connector.close_async)
            await connector.open_async()
            cleanup.callback(asyncio.create_task(_drop_jobs_of_dead_workers(app)).cancel)
            await app.run_worker_async(
                queues=list(queues),
                concurrency=at_once,
                delete_jobs="always",
                install_signal_handlers=False,
                shutdown_graceful_timeout=0,  # The supervisor sees its runs to their end.
            )


async def _drop_jobs_of_dead_workers(app: procrastinate.App) -> None:
    """Such a job is not tried again: the run is interrupted, and the next one goes on from saved state."""
    while True:
        with suppress(exceptions.ConnectorException):
            for job in await app.job_manager.get_stalled_jobs(task_name=_TASK):
                await app.job_manager.finish_job(job, jobs.Status.FAILED, delete_job=True)
        await asyncio.sleep(LEASE.total_seconds())
