"""The route to which loggers and platforms post their readings."""

from fastapi import APIRouter, HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool

from console.api.access import Caller, Served
from console.api.body import read_body
from console.api.pipelines import answer
from console.api.shapes import ApiFailure, ApiReply
from core.operations.running.inbox import InboxFull, open_inboxes, post

LARGEST_POST = 16 * 2**20
_ANY_BODY = {"requestBody": {"required": True, "content": {"application/json": {}, "text/csv": {}}}}

routes = APIRouter()


@routes.post(
    "/inbox/{pipeline}",
    responses={
        200: {"model": ApiReply, "description": "It is on the disk."},
        "4XX": {
            "model": ApiFailure,
            "description": "No good key, no such inbox, or no body or too large a one.",
        },
        503: {"model": ApiFailure, "description": "The inbox is full."},
    },
    openapi_extra=_ANY_BODY,
)
async def post_to_inbox(workspace: Served, caller: Caller, pipeline: str, request: Request) -> Response:
    """Give readings to a pipeline's `read_inbox` step. A run takes them soon after."""
    try:
        inboxes = await run_in_threadpool(open_inboxes, workspace, caller, pipeline)
    except InboxFull as full:
        raise HTTPException(503, full.with_hint, {"Retry-After": "60"}) from None
    if not (content := await read_body(request, LARGEST_POST)).strip():
        raise HTTPException(400, "The body is empty. Send the readings in it, as JSON or CSV.")
    await run_in_threadpool(post, workspace, inboxes, content)
    return answer(ApiReply())
