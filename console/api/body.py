"""The body of create and update: read within limits, and turned into an edit."""

from typing import Annotated, Any

from fastapi import HTTPException, Request
from pydantic import ConfigDict, Field, ValidationError

from console.api import shapes
from core.errors import RequestError
from core.operations.edge_impulse.edits import Edit

LARGEST_BODY = 2**20
LARGEST_ID = 2**31 - 1
_WHEN = {"always": "always", "on_new_data": "new_data", "never": "never", None: None}
_ONLY_IN_REPLIES = {field.alias for field in shapes.ApiPipeline.model_fields.values()} - {"health"}


class ApiBody(shapes.ApiShape):
    """Any other key of a pipeline file may stand beside these. An update leaves alone what it omits."""

    model_config = ConfigDict(extra="allow")

    name: str | None = Field(None, description="Required to create.")
    description: str | None = None
    steps: list[dict[str, Any]] | None = Field(
        None,
        description="Edge Impulse's step JSON, or pipedeck's steps with `use`. Required to create.",
        examples=[[{"use": "rows", "rows": [{"n": 1}]}]],
    )
    interval_str: str | None = Field(None, description="Such as 15m, 2h or 1d. Empty for no schedule.")
    dataset: str | None = Field(None, description="A dataset to write the result to. Empty for none.")
    project_id: Annotated[int, Field(ge=0, le=LARGEST_ID)] | None = Field(
        None, description="A project to write the result to. 0 for none."
    )
    email_recipient_uids: list[int] | None = Field(None, description="Ids from `pipedeck recipient list`.")
    when_to_email: shapes.WhenToEmail | None = None
    notification_webhook: str | None = Field(None, description="Posted after each run. Empty for none.")
    archived: bool | None = Field(None, description="An archived pipeline is a paused one.")
    settings: dict[str, Any] = Field({}, description="Keys of a pipeline file, as a reply gives them.")

    def edit(self) -> Edit:
        extra = {key: value for key, value in (self.model_extra or {}).items() if key not in _ONLY_IN_REPLIES}
        if isinstance(extra.get("health"), str):
            del extra["health"]  # The status, from a reply that is being sent back.
        settings = self.settings | extra | self.model_dump(include={"name", "description"}, exclude_none=True)
        if self.interval_str is not None:
            settings["every"] = self.interval_str or "never"
        feeds = {"dataset": self.dataset, "project": self.project_id}
        return Edit(
            settings=settings,
            feeds={kind: name for kind, name in feeds.items() if name is not None},
            steps=self.steps,
            recipient_ids=self.email_recipient_uids,
            email_when=_WHEN[self.when_to_email],
            webhook=self.notification_webhook,
            paused=self.archived,
        )


async def read_body(request: Request, largest: int) -> bytes:
    """Read here and not by FastAPI, which would take in a body of any size before it looked at the key."""
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > largest:
            raise HTTPException(413, f"The body is larger than {largest // 2**20} MiB.")
    return bytes(content)


async def read_edit(request: Request) -> Edit:
    content = await read_body(request, LARGEST_BODY)
    try:
        return ApiBody.model_validate_json(content.removeprefix(b"\xef\xbb\xbf")).edit()
    except ValidationError as error:
        raise RequestError(in_words(error.errors())) from None


def in_words(errors: Any) -> str:
    return "; ".join(f"{'.'.join(map(str, error['loc'])) or 'body'}: {error['msg']}" for error in errors[:5])


def described() -> dict[str, Any]:
    """For OpenAPI."""
    content = {"application/json": {"schema": ApiBody.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}
