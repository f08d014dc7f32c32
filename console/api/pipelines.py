"""The pipeline routes, on Edge Impulse's paths."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Response

from console.api import body, replies
from console.api.access import Caller, Served, ToManage, ToRead, ToRun, Watched, in_organization, may_manage
from console.api.shapes import (
    ApiAllHealth,
    ApiCreated,
    ApiFailure,
    ApiOnePipeline,
    ApiOneRun,
    ApiPipelines,
    ApiReply,
    ApiShape,
)
from core.operations.edge_impulse import edits, views
from core.operations.edge_impulse.edits import Edit
from core.operations.pipelines import delete_pipeline
from core.operations.values import Busy

routes = APIRouter(
    prefix="/api/organizations/{organizationId}/pipelines", dependencies=[Depends(in_organization)]
)

Changes = Annotated[Edit, Depends(body.read_edit)]
ProjectId = Annotated[int | None, Query(alias="projectId", description="Only those that feed this project.")]


def answer(reply: ApiShape, status: int = 200) -> Response:
    """Absent fields are left out, not sent as null."""
    return Response(
        reply.model_dump_json(by_alias=True, exclude_none=True), status, media_type="application/json"
    )


def answers(shape: type[ApiReply]) -> dict[int | str, dict[str, Any]]:
    refusal = {
        "model": ApiFailure,
        "description": "A missing key, too small a scope, or an unknown id.",
    }
    return {200: {"model": shape | ApiFailure, "description": "See `success`."}, "4XX": refusal}


@routes.get("", responses=answers(ApiPipelines))
def list_pipelines(workspace: Served, caller: Caller, project_id: ProjectId = None) -> Response:
    """The pipelines that are not archived.

    `?projectId=N` keeps those that feed a project.
    """
    return _listed(caller, views.list_pipelines(workspace, False, project_id))


@routes.get("/archived", responses=answers(ApiPipelines))
def list_archived_pipelines(workspace: Served, caller: Caller, project_id: ProjectId = None) -> Response:
    """The pipelines that are paused."""
    return _listed(caller, views.list_pipelines(workspace, True, project_id))


@routes.get("/health", responses=answers(ApiAllHealth))
def list_health(caller: Caller, seen: Watched) -> Response:
    """Each pipeline's health, problems first.

    It gives `serviceAlive`, and each pipeline's reason and `problems`, with their `name`, `message`, `hint`,
    `since`, `step`, `series` and `count`.
    """
    listed = [replies.health(summary) for summary in seen.pipelines if caller.covers(summary.id)]
    return answer(ApiAllHealth(service_alive=seen.service.alive, pipelines=listed))


@routes.post(
    "",
    dependencies=[Depends(may_manage)],
    responses=answers(ApiCreated),
    openapi_extra=body.described(),
)
def create_pipeline(workspace: Served, edit: Changes) -> Response:
    """Create a pipeline from a `name` and at least one step, and give its `id`.

    - `steps` takes Edge Impulse's step JSON, pipedeck's steps (with `use`), or both.
    - `intervalStr` is `15m`, `2h` or `1d`. If it is empty or no schedule is given, there is none. `archived`
      means paused.
    - `dataset` or `projectId` adds a last step that writes there, unless a step already does. `""` or `0`
      removes it.
    - `emailRecipientUids` takes ids from `pipedeck recipient add`, and `whenToEmail` is `always`,
      `on_new_data` or `never`. `notificationWebhook` is the run webhook, or empty for none.
    - Any other key of a pipeline file may be given too. Relative paths start at `folder`, by default the
      workspace.
    """
    return answer(ApiCreated(id=edits.create(workspace, edit)))


@routes.get("/{pipelineId}", responses=answers(ApiOnePipeline))
def get_pipeline(workspace: Served, pipeline_id: ToRead) -> Response:
    """A pipeline with its health, and its current and last run.

    The keys of the pipeline file are under `settings`, and the reply can be sent back as a body. pipedeck's
    steps have their id as `name`. Edge Impulse's steps come back as they were given, without `projectApiKey`
    and `projectHmacKey`, until the steps that they became are edited.
    """
    return answer(ApiOnePipeline(pipeline=replies.pipeline(views.get_pipeline(workspace, pipeline_id))))


@routes.post("/{pipelineId}", responses=answers(ApiReply), openapi_extra=body.described())
def update_pipeline(workspace: Served, pipeline_id: ToManage, edit: Changes) -> Response:
    """Change what the body names, and leave the rest.

    The body is as for creating. `steps` replaces all the steps, but one that is sent with only its id as
    `name` stays as it is. `health` and `notify` are merged key by key, and `null` removes a key. Mail
    addresses that have no id stay. A new `notificationWebhook` drops the old one's headers.
    """
    edits.update(workspace, pipeline_id, edit)
    return answer(ApiReply())


@routes.delete("/{pipelineId}", responses=answers(ApiReply))
def remove_pipeline(workspace: Served, pipeline_id: ToManage) -> Response:
    """Its runs and state go too. What it wrote to its targets stays.

    It is refused while the pipeline runs.
    """
    delete_pipeline(workspace, pipeline_id)
    return answer(ApiReply())


@routes.post("/{pipelineId}/run", responses=answers(ApiOneRun))
def run_pipeline(
    workspace: Served,
    pipeline_id: ToRun,
    from_scratch: Annotated[
        bool, Query(alias="ignoreLastSuccessfulRun", description="Leave EI_LAST_SUCCESSFUL_RUN unset.")
    ] = False,
) -> Response:
    """Queue a run and answer at once. If one is queued or running, `success` is false and that one is given.

    `?ignoreLastSuccessfulRun=true` leaves `EI_LAST_SUCCESSFUL_RUN` unset for blocks. It clears no state.
    """
    try:
        run, error = views.start_run(workspace, pipeline_id, from_scratch), None
    except Busy as busy:
        run, error = views.get_run(workspace, pipeline_id, busy.run_id), busy.with_hint
    return answer(ApiOneRun(success=not error, error=error, pipeline_run=replies.run(run)))


@routes.post("/{pipelineId}/stop", responses=answers(ApiReply))
def stop_pipeline(workspace: Served, pipeline_id: ToRun) -> Response:
    """Stop its runs, if it has any, and answer when they have ended.

    It waits 15 seconds at most.
    """
    views.stop(workspace, pipeline_id)
    return answer(ApiReply())


@routes.get("/{pipelineId}/runs/{runId}", responses=answers(ApiOneRun))
def get_run(workspace: Served, pipeline_id: ToRead, run_id: Annotated[int, Path(alias="runId")]) -> Response:
    """One run, as `pipelineRun`. It is over once it has `finished`.

    Besides Edge Impulse's fields, it has `status` (`queued`, `running`, `succeeded`, `failed`, `stopped` or
    `interrupted`), `trigger`, `started`, `new`, `changed`, `rejected` and `error`. A step has a
    `transformationJob` from when it starts. Once the run is over, each step that did not succeed is `failed`,
    even if it was stopped or never reached. File counts are counts of items or rows. Download sizes are 0,
    and links are empty.
    """
    return answer(ApiOneRun(pipeline_run=replies.run(views.get_run(workspace, pipeline_id, run_id))))


def _listed(caller: Caller, views: list[views.PipelineView]) -> Response:
    listed = [replies.pipeline(view) for view in views if caller.covers(view.summary.id)]
    return answer(ApiPipelines(pipelines=listed))
