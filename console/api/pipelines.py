"""The pipeline routes, on Edge Impulse's paths."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Response

from console.api import body, replies, shapes
from console.api.access import Caller, Deck, Seen, ToManage, ToRead, ToRun, in_organization, may_manage
from core.operations.edge_impulse import edits as remote_edits
from core.operations.edge_impulse import views as remote_views
from core.operations.edge_impulse.edits import Edit
from core.operations.pipelines import delete_pipeline
from core.service.queue import Busy

routes = APIRouter(
    prefix="/api/organizations/{organizationId}/pipelines", dependencies=[Depends(in_organization)]
)

Changes = Annotated[Edit, Depends(body.read_edit)]
ProjectId = Annotated[int | None, Query(alias="projectId", description="Only those that feed this project.")]


def answer(reply: shapes.Shape, status: int = 200) -> Response:
    """Absent fields are left out, not sent as null."""
    return Response(
        reply.model_dump_json(by_alias=True, exclude_none=True), status, media_type="application/json"
    )


def _answers(shape: type[shapes.Reply]) -> dict[int | str, dict[str, Any]]:
    refusal = {"model": shapes.Failure, "description": "A missing key, too small a scope, or an unknown id."}
    return {200: {"model": shape | shapes.Failure, "description": "See `success`."}, "4XX": refusal}


@routes.get("", responses=_answers(shapes.Pipelines))
def list_pipelines(workspace: Deck, caller: Caller, project_id: ProjectId = None) -> Response:
    """The pipelines that are not archived."""
    return _listed(caller, remote_views.list_pipelines(workspace, False, project_id))


@routes.get("/archived", responses=_answers(shapes.Pipelines))
def list_archived_pipelines(workspace: Deck, caller: Caller, project_id: ProjectId = None) -> Response:
    """The pipelines that are paused."""
    return _listed(caller, remote_views.list_pipelines(workspace, True, project_id))


@routes.get("/health", responses=_answers(shapes.AllHealth))
def list_health(caller: Caller, seen: Seen) -> Response:
    """Each pipeline's health, problems first."""
    listed = [replies.health(summary) for summary in seen.pipelines if caller.covers(summary.id)]
    return answer(shapes.AllHealth(service_alive=seen.service.alive, pipelines=listed))


@routes.post(
    "", dependencies=[Depends(may_manage)], responses=_answers(shapes.Created), openapi_extra=body.described()
)
def create_pipeline(workspace: Deck, edit: Changes) -> Response:
    return answer(shapes.Created(id=remote_edits.create(workspace, edit)))


@routes.get("/{pipelineId}", responses=_answers(shapes.OnePipeline))
def get_pipeline(workspace: Deck, pipeline_id: ToRead) -> Response:
    """A pipeline with its health, and its current and last run."""
    return answer(
        shapes.OnePipeline(pipeline=replies.pipeline(remote_views.get_pipeline(workspace, pipeline_id)))
    )


@routes.post("/{pipelineId}", responses=_answers(shapes.Reply), openapi_extra=body.described())
def update_pipeline(workspace: Deck, pipeline_id: ToManage, edit: Changes) -> Response:
    """Change what the body names, and leave the rest."""
    remote_edits.update(workspace, pipeline_id, edit)
    return answer(shapes.Reply())


@routes.delete("/{pipelineId}", responses=_answers(shapes.Reply))
def remove_pipeline(workspace: Deck, pipeline_id: ToManage) -> Response:
    """Its runs and state go too. What it wrote to its targets stays."""
    delete_pipeline(workspace, pipeline_id)
    return answer(shapes.Reply())


@routes.post("/{pipelineId}/run", responses=_answers(shapes.OneRun))
def run_pipeline(
    workspace: Deck,
    pipeline_id: ToRun,
    from_scratch: Annotated[
        bool, Query(alias="ignoreLastSuccessfulRun", description="Leave EI_LAST_SUCCESSFUL_RUN unset.")
    ] = False,
) -> Response:
    """Queue a run and answer at once. If one is queued or running, `success` is false and that one is given."""
    try:
        run, error = remote_views.start_run(workspace, pipeline_id, from_scratch), None
    except Busy as busy:
        run, error = remote_views.get_run(workspace, pipeline_id, busy.run_id), f"{busy.message} {busy.hint}"
    return answer(shapes.OneRun(success=not error, error=error, pipeline_run=replies.run(run)))


@routes.post("/{pipelineId}/stop", responses=_answers(shapes.Reply))
def stop_pipeline(workspace: Deck, pipeline_id: ToRun) -> Response:
    """Stop its runs, if it has any, and answer when they have ended."""
    remote_views.stop(workspace, pipeline_id)
    return answer(shapes.Reply())


@routes.get("/{pipelineId}/runs/{runId}", responses=_answers(shapes.OneRun))
def get_run(workspace: Deck, pipeline_id: ToRead, run_id: Annotated[int, Path(alias="runId")]) -> Response:
    return answer(
        shapes.OneRun(pipeline_run=replies.run(remote_views.get_run(workspace, pipeline_id, run_id)))
    )


def _listed(caller: Caller, views: list[remote_views.RemotePipeline]) -> Response:
    listed = [replies.pipeline(view) for view in views if caller.covers(view.summary.id)]
    return answer(shapes.Pipelines(pipelines=listed))
