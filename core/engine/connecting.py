"""Gives a step what it needs to reach a server, whether its connection has a name or not."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from core.connections.caller import Caller
from core.connections.gate import Gate
from core.connections.kinds import model_for
from core.connections.logins import SharedLogin, Visitor
from core.connections.model import Connected, Need
from core.connections.traffic import Limits, SharedTraffic, limits_of
from core.engine.context import StepRun
from core.errors import PipedeckError
from core.roles import Role, texts_with
from core.templates import secrets_in
from store import connections, runs

LONGEST_WAIT = timedelta(hours=1)


def caller_for(run: StepRun, rate: float | None = None) -> Caller:
    """`rate` is the step's own. Steps with no connection share it if they agree in it and in their secrets."""
    secrets = run.secrets
    return Caller(
        secrets.reveal,
        run.wait,
        secrets.scrubber.add,
        run.workspace.clock,
        path=run.path,
        gate=_gate(run, rate),
        show=run.log.info if run.assignment.dry else None,
    )


def try_connection(run: StepRun) -> None:
    """For the preview of a target that cannot rehearse: test its connection, if it names one."""
    step = run.node.step
    if not (isinstance(step, Connected) and step.connection):
        return
    with run.workspace.store.read() as db:
        row = connections.by_name(db, step.connection)
    if row and (model := model_for(row.document["url"])):
        connection = model.model_validate(row.document)
        folder = Path(connection.folder or ".")
        caller = replace(caller_for(run), path=lambda written: folder / Path(written).expanduser())
        run.log.info(connection.test(caller, [Need(step.place_on_server, writes=True)]))


def _gate(run: StepRun, rate: float | None) -> Gate:
    workspace, step, run_id = run.workspace, run.node.step, run.assignment.run_id
    if (name := next(texts_with(step, Role.CONNECTION), None)) is None:
        if rate is None:
            return Gate()
        limits = Limits(rate, owner=" ".join(sorted(secrets_in(step.model_dump()))))
        return Gate(SharedTraffic(workspace, limits, run.wait, LONGEST_WAIT, run_id))
    with workspace.store.read() as db:
        connection, stored = connections.by_name(db, name), runs.by_id(db, run_id)
    if connection is None:
        raise PipedeckError(f"The connection {name} has been removed.")
    started_at = (stored and stored.started_at) or run.now()
    visitor = Visitor(run.assignment.pipeline_id, started_at, run.wait, run.secrets.scrubber)
    # A preset's rate is its vendor's, for all pipelines of the account together.
    limits = replace(limits_of(connection), rate=connection.rate or rate)
    traffic = SharedTraffic(workspace, limits, run.wait, LONGEST_WAIT, run_id)
    return Gate(traffic, SharedLogin(workspace, name, visitor))
