from datetime import timedelta
from typing import Any, Self

import pyarrow as pa
from pydantic import Field, model_validator

from core.connections.http.messages import Answer
from core.connections.http.settings import RequestSettings
from core.durations import Duration
from core.engine.context import StepRun
from core.engine.step import Stage
from core.roles import Credential
from core.scraping.provider import Asking, ProviderStep
from core.tables.table import Table

_PATH = "/places/search"
_PLACE = pa.struct(
    {
        "rank": pa.int64(),
        "id": pa.string(),
        "name": pa.string(),
        "category": pa.string(),
        "address": pa.string(),
        "latitude": pa.float64(),
        "longitude": pa.float64(),
        "distance": pa.float64(),
    }
)


class Places(ProviderStep):
    """Search Foursquare around each row, and give a row for each place found, or one with empty fields.

    It adds `place_rank`, which joins the key, and the place's id, name, category, address, latitude,
    longitude and distance in metres. Each text may be a column's name, or hold {{ column }}.

    Each distinct question is asked once. All runs of a workspace share one queue, of 10 requests a second by
    default.
    """

    key: Credential = Field(title="API key", description="The service key, best as {{ secret.NAME }}.")
    cache_for: Duration = Field(
        timedelta(0), description="How long an answer is reused. Foursquare's usual terms allow no caching."
    )
    prefix: str = Field("place_", description="Put in front of the new columns' names.")
    query: str | None = Field(None, description="What to look for, such as pharmacy.")
    near: str | None = Field(None, description="A locality to search in.")
    ll: str | None = Field(None, description='A point to search around, as "{{ latitude }},{{ longitude }}".')
    radius: int | None = Field(None, ge=0, le=100_000, description="Metres around the point.")
    limit: int = Field(10, ge=1, le=50, description="The most places for one row.")

    @model_validator(mode="after")
    def _has_one_spot(self) -> Self:
        if bool(self.near) == bool(self.ll) or (self.near and self.radius is not None):
            raise ValueError("give `near`, or else `ll` with or without `radius`")
        return self

    def start(self, run: StepRun) -> Stage:
        return _Searching(self, run)


class _Searching(Asking):
    def __init__(self, step: Places, run: StepRun) -> None:
        base = (step.base_url or "https://places-api.foursquare.com").rstrip("/").removesuffix(_PATH)
        spot = {"near" if step.near else "ll": "{{ spot }}", "radius": step.radius}
        request = {
            "url": base + _PATH,
            "params": {"query": "{{ query }}", "limit": step.limit, **spot},
            "headers": {"Authorization": f"Bearer {step.key}", "X-Places-Api-Version": "2025-06-17"},
        }
        super().__init__(step, run, RequestSettings.model_validate(request), rate=10)
        self._step = step

    def work(self, row: dict[str, Any]) -> Any:
        spot = self.text(self._step.near or self._step.ll, row)
        query = self.text(self._step.query, row)
        found = self.ask({"spot": spot, "query": query}) if spot and (query or not self._step.query) else []
        self.run.log.count("not found", not found)
        return [place | {"rank": rank} for rank, place in enumerate(found or [{}], 1)]

    def interpret(self, answer: Answer) -> Any:
        match answer.json():
            case {"results": list(results)}:
                return [_place(result) for result in results]
        raise answer.unexpected("something that is not a list of places")

    def attach(self, table: Table, results: list[Any]) -> Table:
        table = table.take([row for row, places in enumerate(results) for _ in places])
        places = pa.array([place for places in results for place in places], _PLACE)
        for field, values in zip(_PLACE, places.flatten(), strict=True):
            table = table.with_new_column(self._step.prefix + field.name, values, "prefix")
        return table.with_shape(table.shape.extend_key(f"{self._step.prefix}rank"))


def _place(result: dict[str, Any]) -> dict[str, Any]:
    """Foursquare leaves out the fields that it has no value for."""
    return {name: result.get(name) for name in ("name", "latitude", "longitude", "distance")} | {
        "id": result.get("fsq_place_id"),
        "category": (result.get("categories") or [{}])[0].get("name"),
        "address": (result.get("location") or {}).get("formatted_address"),
    }
