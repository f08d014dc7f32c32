from collections.abc import Mapping
from typing import Any, Literal, Self

import pyarrow as pa
from pydantic import Field, model_validator

from core.connections.http.messages import Answer
from core.connections.http.settings import RequestSettings
from core.engine.context import StepRun
from core.engine.reports import Trigger
from core.engine.step import Stage
from core.errors import PipedeckError, Withdrawn
from core.scraping.per_row import BadRow
from core.scraping.provider import Asking, ProviderStep
from core.tables.spool import Spool
from core.tables.table import Table, match_column
from core.templates import PLACEHOLDER, secrets_in
from core.workspace import Workspace

_TALLIES = ("from the cache", "looked up", "not found")
_COLUMNS = {
    "latitude": pa.float64(),
    "longitude": pa.float64(),
    "matched_address": pa.string(),
    "match": pa.string(),
}
_GOOGLE_ATTEMPTS = 3
_PUBLIC_NOMINATIM = "nominatim.openstreetmap.org"


class Geocode(ProviderStep):
    """Add the `latitude`, `longitude`, `matched_address` and `match` (its quality) of each row's address.

    They are empty where nothing is found.

    Each distinct address is asked for once, and the answer is kept in the pipeline's state. A row whose
    address columns are all empty is not asked about. A dry run uses the cache, and does not add to it. All
    runs of a workspace share one queue for each provider, retries included. By default Nominatim gets 1
    request a second, and Google 25.
    """

    provider: Literal["google", "nominatim"] = Field(
        description="Whom to ask. Google needs a `key`, and Nominatim a `base_url`."
    )
    query: str = Field(
        "address", alias="address", description='A column, or text such as "{{ street }}, {{ city }}".'
    )
    country: str | None = Field(None, description="Look only in this country, such as de.")

    model_config = ProviderStep.model_config | {"serialize_by_alias": True}

    @model_validator(mode="after")
    def _has_key(self) -> Self:
        if self.provider == "google" and not self.key:
            raise ValueError('Google needs a key, as in key: "{{ secret.google }}"')
        return self

    def check(self, workspace: Workspace) -> None:
        if self.provider == "nominatim" and not self.base_url:
            raise Withdrawn(
                "Nominatim needs a `base_url`: OpenStreetMap does not let tools offer its public server.",
                "Give the address of a server that you run or rent.",
            )

    def start(self, run: StepRun) -> Stage:
        self.check(run.workspace)
        return _Google(self, run) if self.provider == "google" else _Nominatim(self, run)


class _Geocoding(Asking):
    def __init__(self, step: Geocode, run: StepRun, url: str, params: dict[str, Any], rate: float) -> None:
        super().__init__(step, run, RequestSettings.model_validate({"url": url, "params": params}), rate)
        self.step = step
        self._not_found: set[str] = set()

    def work(self, row: dict[str, Any]) -> Any:
        if not PLACEHOLDER.search(self.step.query) and not match_column(self.step.query, list(row)):
            raise PipedeckError(
                f"There is no column {self.step.query}.", "Name the address's column in `address`."
            )
        address = self.text(self.step.query, row)
        found = self.ask({"address": address}) if address else None
        if address and found is None:
            self._not_found.add(address.casefold())
        self.run.log.notes["not found"] = len(self._not_found)
        return found or [None] * len(_COLUMNS)

    def attach(self, table: Table, results: list[Any]) -> Table:
        for index, (name, kind) in enumerate(_COLUMNS.items()):
            values = pa.array([found[index] for found in results], kind)
            table = table.with_new_column(self.step.prefix + name, values, "prefix")
        return table

    def finish(self, held: Mapping[str, Spool]) -> tuple[()]:
        notes = self.run.log.notes
        if told := [f"{notes[note]:,} {note}" for note in _TALLIES if note in notes]:
            self.run.log.info(f"distinct addresses: {', '.join(told)}")
        return super().finish(held)


def nominatim_rate(base: str, trigger: Trigger) -> float:
    """The public server's policy is stricter with what runs at regular intervals."""
    return 4 / 60 if _PUBLIC_NOMINATIM in base.lower() and trigger == Trigger.SCHEDULE else 1


class _Nominatim(_Geocoding):
    def __init__(self, step: Geocode, run: StepRun) -> None:
        base = str(step.base_url).rstrip("/").removesuffix("/search")
        params = {
            "q": "{{ address }}",
            "format": "jsonv2",
            "limit": 1,
            "countrycodes": step.country,
            "key": step.key,
        }
        super().__init__(step, run, f"{base}/search", params, nominatim_rate(base, run.assignment.trigger))

    def interpret(self, answer: Answer) -> Any:
        match answer.json():
            case []:
                return None
            case [{"lat": latitude, "lon": longitude} as best, *_]:
                return [float(latitude), float(longitude), best.get("display_name"), best.get("addresstype")]
        raise answer.unexpected("something that is not a list of places")


class _TryAgain(PipedeckError):
    pass


class _Google(_Geocoding):
    def __init__(self, step: Geocode, run: StepRun) -> None:
        path = "/maps/api/geocode/json"
        base = (step.base_url or "https://maps.googleapis.com").rstrip("/").removesuffix(path)
        params = {
            "address": "{{ address }}",
            "key": step.key,
            "components": step.country and f"country:{step.country}",
        }
        super().__init__(step, run, base + path, params, rate=25)

    def ask(self, question: dict[str, Any]) -> Any:
        for attempt in range(1, _GOOGLE_ATTEMPTS):
            try:
                return super().ask(question)
            except _TryAgain as error:
                self.run.wait(2**attempt, f"{error.message} Waiting to ask again.")
        return super().ask(question)

    def interpret(self, answer: Answer) -> Any:
        """Google answers 200 whatever happened, and tells the rest in `status`."""
        body = answer.json()
        match body:
            case {"status": "ZERO_RESULTS"}:
                return None
            case {"status": "OK", "results": [{"partial_match": True, "types": ["country", *_]}, *_]}:
                return None  # Only the country was recognised, and its middle is not the address.
            case {"status": "OK", "results": [{"geometry": {"location": spot} as geometry} as best, *_]}:
                quality = geometry.get("location_type", "") + (
                    ", partial" if best.get("partial_match") else ""
                )
                return [spot["lat"], spot["lng"], best.get("formatted_address"), quality.lower()]
            case {"status": str(status)} if status != "OK":
                raise self._failure(
                    status, f"Google answered {status}. {body.get('error_message', '')}".strip(), answer
                )
        raise answer.unexpected("something that is not a geocoding result")

    def _failure(self, status: str, said: str, answer: Answer) -> PipedeckError:
        if status == "INVALID_REQUEST":
            return BadRow(said)
        if status in ("UNKNOWN_ERROR", "OVER_QUERY_LIMIT"):
            return _TryAgain(said, "Lower `rate`, or raise the quota.", f"host:{answer.request.url.host}")
        secret = min(secrets_in(self.step.key), default=None)
        hint = "Check the key and its billing" + (f", then: pipedeck secret set {secret}" if secret else ".")
        return PipedeckError(f"The key was refused. {said}", hint, answer.request.login_cause)
