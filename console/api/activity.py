"""The route that says who did what."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from console.api.access import Caller, Served
from console.api.pipelines import answer, answers
from console.api.shapes import ApiReply, ApiShape, Time
from core.operations.monitoring.activity import list_activity

routes = APIRouter()


class ApiAct(ApiShape):
    id: int
    at: Time
    who: str
    action: str
    kind: str
    subject: str
    detail: str


class ApiActivity(ApiReply):
    activity: list[ApiAct]


@routes.get("/activity", responses=answers(ApiActivity))
def get_activity(
    workspace: Served,
    caller: Caller,
    subject: Annotated[str | None, Query(description="A pipeline's or a connection's name.")] = None,
    who: Annotated[str | None, Query(description="A user's or an API key's name.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Response:
    """Who did what, newest first. A key for one pipeline sees only that one's."""
    acts = list_activity(workspace, subject, who, limit=limit, pipeline_id=caller.pipeline_id)
    return answer(ApiActivity(activity=[ApiAct(**vars(act)) for act in acts]))
