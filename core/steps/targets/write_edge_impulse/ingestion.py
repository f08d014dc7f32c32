"""Edge Impulse's ingestion API. A label and metadata belong to a request, so each file has its own."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from core.connections.http.client import Client
from core.connections.http.messages import Answer, Refused
from core.connections.http.verdicts import refusal_within
from core.datasets.projects.split import CATEGORIES
from core.errors import PipedeckError
from core.steps.targets.write_edge_impulse.settings import WriteEdgeImpulseSettings
from store.projects import Sample

LARGEST_FILE = 100_000_000
_DUPLICATE = "An item with this hash already exists"
_ABOUT_THE_FILE = (400, 413, 415, 422)


class FileRefused(PipedeckError):
    """Other files may still go."""


class Ingestion:
    def __init__(self, step: WriteEdgeImpulseSettings, client: Client) -> None:
        self._client = client
        self._uploads = {category: step.upload_to(category) for category in CATEGORIES}

    def upload(self, sample: Sample, path: Path) -> bool:
        """False if the project had the content already. That also makes a repeat harmless."""
        request = self._client.build(self._uploads[sample.category], body=_multipart(path))
        try:
            answer = self._client.send(replace(request.with_headers(_headers(sample)), repeatable=True))
        except Refused as refused:
            if _DUPLICATE in refused.answer.text:
                return False
            if refused.answer.status in _ABOUT_THE_FILE:
                raise FileRefused(refused.message) from None
            raise
        if _DUPLICATE in answer.text:
            return False
        result = _result(answer)
        if not result.get("success"):
            raise FileRefused(f"Edge Impulse refused {sample.file}: {result.get('error') or answer.excerpt}")
        return True


def _multipart(path: Path) -> tuple[str, bytes]:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise FileRefused(f"{path.name} is over 100 MB, the most that Edge Impulse takes.")
        encoded = httpx.Request("POST", "", files={"data": (path.name, path.read_bytes())})
    except OSError as error:
        raise FileRefused(f"{path.name} cannot be read: {error.strerror}.") from None
    return encoded.headers["content-type"], encoded.read()


def _headers(sample: Sample) -> dict[str, str]:
    label = {"x-label": quote(sample.label, safe="")} if sample.label else {"x-no-label": "1"}
    return label | {"x-disallow-duplicates": "1", "x-metadata": json.dumps(sample.item_metadata)}


def _result(answer: Answer) -> dict[str, Any]:
    """The verdict on the one file. A good status can hide a refusal of it, or of the whole request."""
    match answer.json():
        case {"files": [dict(result)]}:
            return result
    raise refusal_within(answer, "Check the step's `api_key` and `url`.")
