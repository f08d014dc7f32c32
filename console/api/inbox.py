"""The route to which loggers and platforms post their readings."""

import email.policy
import json
import re
from typing import cast
from urllib.parse import parse_qsl

from fastapi import APIRouter, HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool

from console.api.access import Caller, Served
from console.api.body import read_body
from console.api.pipelines import answer
from console.api.shapes import ApiFailure, ApiReply
from core.operations.running.inbox import InboxFull, open_inboxes, post

LARGEST_POST = 16 * 2**20
_FORM = re.compile(rb'[^\s{["<=&,;]+=[^\r\n&]*(?:&[^\s=&]+=[^\r\n&]*)*+&?')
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
    payloads = await run_in_threadpool(_payloads, request.headers.get("content-type", ""), content)
    await run_in_threadpool(post, workspace, inboxes, payloads)
    return answer(ApiReply())


def _payloads(content_type: str, content: bytes) -> list[bytes]:
    """A form's fields become one JSON object. A form that would lose something that way stays as it is."""
    try:
        files, fields = _form(content_type, content)
    except UnicodeDecodeError:
        return [content]
    if len(record := dict(fields)) < len(fields) or not (files or fields):
        return [content]
    return [*files, json.dumps(record).encode()] if record else files


def _form(content_type: str, content: bytes) -> tuple[list[bytes], list[tuple[str, str]]]:
    """Its files and its fields. Neither, if it is no form: curl calls any body one."""
    if "urlencoded" in content_type and _FORM.fullmatch(content.strip()):
        return [], parse_qsl(content.decode().strip(), keep_blank_values=True, errors="strict")
    files, fields = [], []
    if content_type.lower().startswith("multipart/"):
        head = f"Content-Type: {content_type}\r\n\r\n".encode()
        for part in email.message_from_bytes(head + content, policy=email.policy.HTTP).iter_parts():
            body = cast(bytes, part.get_payload(decode=True) or b"")
            if part.get_filename() is None:
                fields.append((str(part.get_param("name", "", "content-disposition")), body.decode()))
            elif body:
                files.append(body)
    return files, fields
