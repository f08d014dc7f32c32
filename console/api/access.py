"""What every route needs: the workspace, and a key that allows the request."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Depends, Path, Request, Security
from fastapi.security import APIKeyHeader, HTTPAuthorizationCredentials, HTTPBearer

from console.api.body import LARGEST_ID
from core.errors import NotFound
from core.operations.admin.keys import Access, KeyScope, authenticate
from core.operations.monitoring.activity import acting_as
from core.operations.monitoring.overview import Overview, Watcher
from core.operations.values import ORGANIZATION_ID
from core.workspace import Workspace

_header = APIKeyHeader(name="x-api-key", scheme_name="ApiKeyAuthentication", auto_error=False)
_bearer = HTTPBearer(description="The same key, for callers such as Prometheus.", auto_error=False)


async def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    return workspace


def _overview(request: Request) -> Overview:
    watcher: Watcher = request.app.state.watcher
    return watcher.overview()


Served = Annotated[Workspace, Depends(_workspace)]
Watched = Annotated[Overview, Depends(_overview)]
"""Monitors ask again and again, so only the pipelines that changed are read."""


def _authenticated(
    workspace: Served,
    key: Annotated[str | None, Security(_header)],
    bearer: Annotated[HTTPAuthorizationCredentials | None, Security(_bearer)],
) -> Access:
    return authenticate(workspace, key or (bearer.credentials if bearer else None))


async def _acting(access: Annotated[Access, Depends(_authenticated)]) -> AsyncIterator[Access]:
    """Async, since what a dependency sets in a thread of its own never reaches the route."""
    with acting_as(f"key {access.name}"):
        yield access


Caller = Annotated[Access, Depends(_acting)]


async def in_organization(
    _: Caller, organization: Annotated[int, Path(alias="organizationId", examples=[ORGANIZATION_ID])]
) -> None:
    if organization != ORGANIZATION_ID:
        raise NotFound(f"There is no organization {organization}.", f"This one is {ORGANIZATION_ID}.")


async def may_manage(caller: Caller) -> None:
    caller.require(KeyScope.MANAGE)


def _pipeline_for(scope: KeyScope) -> Any:
    async def allowed(
        caller: Caller,
        pipeline_id: Annotated[int, Path(alias="pipelineId", le=LARGEST_ID, ge=0, examples=[1])],
    ) -> int:
        caller.require(scope, pipeline_id)
        return pipeline_id

    return Depends(allowed)


ToRead = Annotated[int, _pipeline_for(KeyScope.READ)]
ToRun = Annotated[int, _pipeline_for(KeyScope.RUN)]
ToManage = Annotated[int, _pipeline_for(KeyScope.MANAGE)]
