"""The HTTP API: its routes put together, and one envelope for every failure."""

from contextlib import suppress
from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from console.api import activity, inbox, pipelines, sensors, shapes
from console.api.access import Caller, Served, Watched
from console.api.body import in_words
from console.api.pipelines import answer
from core.errors import FORESEEN, NotFound, PipedeckError, RequestError, explain
from core.operations.admin.keys import NotAllowed, UnknownKey
from core.operations.monitoring.notices import undelivered
from core.operations.monitoring.overview import Watcher, presence
from core.operations.sensors.alarms import list_alarms
from core.operations.sensors.listing import list_sensors
from core.workspace import Workspace

# Edge Impulse refuses with 200 and `success: false`, and its clients take their message from there.
_STATUS = {UnknownKey: 401, NotAllowed: 403, NotFound: 404, RequestError: 200, PipedeckError: 500}

operating = APIRouter()


@operating.head("/healthz", include_in_schema=False)  # Uptime monitors ask so.
@operating.get("/healthz", responses={200: {"model": shapes.ApiReply}, 503: {"model": shapes.ApiFailure}})
def liveness(workspace: Served) -> Response:
    """Whether a service is following the schedule. The one route that needs no key."""
    with suppress(*FORESEEN):
        if presence(workspace).alive:
            return answer(shapes.ApiReply())
    return answer(shapes.ApiFailure(error="No service is following the schedule."), 503)


@operating.get(
    "/metrics", response_class=PlainTextResponse, responses={"4XX": {"description": "No good key."}}
)
def metrics(workspace: Served, caller: Caller, seen: Watched) -> Response:
    """Health and counts, for Prometheus."""
    from console.api.metrics import Metrics

    listed = [summary for summary in seen.pipelines if caller.covers(summary.id)]
    watched = [each for each in list_sensors(workspace) if caller.covers(each.pipeline_id)]
    alarms = [each for each in list_alarms(workspace) if caller.covers(each.pipeline_id)]
    text = Metrics(seen.service.alive, len(undelivered(workspace)), listed, watched, alarms).text()
    return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")


@operating.get("/openapi.json", include_in_schema=False)
def openapi(request: Request, _: Caller) -> Response:
    return JSONResponse(request.app.openapi())


def create_app(workspace: Workspace) -> FastAPI:
    app = FastAPI(title="pipedeck", version=version("pipedeck"), openapi_url=None)
    app.state.workspace, app.state.watcher = workspace, Watcher(workspace)
    app.include_router(pipelines.routes, prefix="/v1")
    app.include_router(pipelines.routes, include_in_schema=False)  # For a client whose host lacks the /v1.
    app.include_router(sensors.routes, prefix="/v1")
    app.include_router(inbox.routes, prefix="/v1")
    app.include_router(activity.routes, prefix="/v1")
    app.include_router(operating)
    # After the handler of `Exception` alone, Starlette also logs a traceback.
    for kind in (*FORESEEN, HTTPException, RequestValidationError, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _refuse)
    return app


async def _refuse(_: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            response = answer(shapes.ApiFailure(error=error.detail), error.status_code)
            response.headers.update(error.headers or {})
            return response
        case RequestValidationError():
            error = RequestError(in_words(error.errors()))
    failure = explain(error)
    status = next(status for kind, status in _STATUS.items() if isinstance(failure, kind))
    return answer(shapes.ApiFailure(error=failure.with_hint), status)
