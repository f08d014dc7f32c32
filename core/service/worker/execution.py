"""Executes one job in this process, which is a worker's."""

import shutil
import threading
from contextlib import closing, suppress
from dataclasses import replace

from core.engine.assignment import Assignment, Node, Replay, Reread
from core.engine.records.log import LogLevel, LogLine, append_log
from core.engine.reports import ACCEPT, Outcome, RunStatus, Trigger
from core.engine.running.runner import run_graph
from core.errors import PipedeckError, explain
from core.health.reject_files import count_rejects
from core.history.parts import REREAD
from core.pipelines.definition import Definition
from core.pipelines.graph import build_graph, lacks_input, require_own_places
from core.pipelines.library import SavedLibrary
from core.secrets.scrubber import Scrubber
from core.service.jobs import Job
from core.service.worker.host import StoreHost
from core.system.privacy import private_folder
from core.workspace import Workspace

USUAL_MEMORY = 10**9
"""What a run with no limit plans for. Joins and sorts that need more spill to disk."""


def execute(workspace: Workspace, job: Job, memory: int | None, stop: threading.Event) -> Outcome:
    """Whatever goes wrong is in the outcome. Setting `stop` ends the run after its round."""
    folder = workspace.run_folder(job.run_id)
    try:
        shutil.rmtree(folder, ignore_errors=True)  # Another store may have used this id in this folder.
        private_folder(folder)
        definition = Definition.model_validate(job.document)
        with closing(StoreHost(workspace, job, stop)) as host:
            assignment = _assignment(workspace, job, definition, memory or USUAL_MEMORY)
            outcome = run_graph(assignment, host, _scrubber(job, host))
        if definition.notify.report and not job.dry and outcome.status != RunStatus.STOPPED:
            from core.service.report_files import mail_if_due

            mail_if_due(workspace, job.pipeline_id, definition.notify.report, folder)
    except Exception as error:
        failure = explain(error)
        with suppress(OSError):
            append_log(folder, LogLine(workspace.clock.now(), LogLevel.ERROR, "", failure.message))
        hint = failure.hint or None
        return Outcome(RunStatus.FAILED, [], error=failure.message, hint=hint, cause=failure.cause)
    if not job.dry:
        outcome = replace(outcome, stored_rejects=count_rejects(workspace.rejects_folder(job.pipeline_id)))
    if outcome.status == RunStatus.STOPPED and (refusal := host.refusal):
        return replace(outcome, status=refusal.status, error=refusal.reason, hint=refusal.hint)
    return outcome


def _graph(workspace: Workspace, definition: Definition) -> list[Node]:
    with workspace.store.read() as db:
        nodes = build_graph(definition, SavedLibrary(db))
    require_own_places(nodes, definition)  # An earlier version may have saved it.
    if any(map(lacks_input, nodes)):
        raise PipedeckError(
            "This pipeline has no source; it is made to be run by another.",
            "Name it in a `pipeline` step, or start it with a source such as `rows`.",
        )
    return nodes


def _assignment(workspace: Workspace, job: Job, definition: Definition, memory: int) -> Assignment:
    options, replay, reread = job.options, None, None
    if options.get(REREAD):
        reread = Reread(job.window.since if job.window else None)
    elif job.trigger == Trigger.REPLAY:
        replay = Replay(
            job.window, options.get("target"), bool(options.get("prune")), bool(options.get("resend"))
        )
    return Assignment(
        workspace=workspace,
        nodes=_graph(workspace, definition),
        run_id=job.run_id,
        pipeline_id=job.pipeline_id,
        name=definition.name,
        family_id=job.family_id,
        trigger=job.trigger,
        memory=memory,
        recorded_rows=definition.recorded_rows,
        max_rejects=definition.max_rejects,
        window=None if replay or reread else job.window,
        replay=replay,
        reread=reread,
        accepts=bool(options.get(ACCEPT)),
        dry=job.dry,
        row_limit=job.row_limit,
        options={**job.options, "replay": bool(replay)},
    )


def _scrubber(job: Job, host: StoreHost) -> Scrubber:
    """Knows every secret from the start, as an early step may meet one that a later step uses."""
    scrubber = Scrubber()
    for name in job.secrets:
        with suppress(PipedeckError):  # The step that needs it fails, and is named.
            scrubber.add(host.secret(name))
    return scrubber
