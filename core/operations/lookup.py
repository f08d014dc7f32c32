"""Finding what a request names."""

from collections.abc import Collection

from sqlmodel import Session

from core.engine.state import Kind
from core.errors import NotFound, suggest
from core.pipelines.saving import saved_document
from core.sensors.series import known_series
from store import pipelines, state
from store.tables.pipelines import PipelineRow
from store.tables.runs import RunRow

PipelineRef = str | int
"""A pipeline's name, or its id, which still finds it after a rename."""

_LARGEST_ID = 2**63 - 1


def find_pipeline(db: Session, pipeline: PipelineRef) -> PipelineRow:
    if isinstance(pipeline, int):
        if found := pipelines.by_id(db, pipeline):
            return found
        raise NotFound(f"There is no pipeline with the id {pipeline}.", "It may have been deleted.")
    storable = pipeline.encode(errors="replace").decode().replace("\0", "?")
    if found := pipelines.by_name(db, storable.strip()):
        return found
    hint = suggest(pipeline, pipelines.names(db)) or "Add one with `pipedeck apply FILE`."
    raise NotFound(f"There is no pipeline {storable}.", hint)


def require_series(db: Session, pipeline: PipelineRow, series: Collection[str]) -> None:
    steps = state.of_kind(db, pipeline.id, Kind.POSITION).values() if series else ()
    known = {name for entries in steps for name in known_series(entries)}
    if unknown := sorted(set(series) - known):
        hint = suggest(unknown[0], sorted(known - {""})) or "It has read none yet, so name no series."
        raise NotFound(f"{pipeline.name} has no series {unknown[0]}.", hint)


def require_step(db: Session, pipeline: PipelineRow, step: str | None) -> None:
    known = [each["id"] for each in saved_document(db, pipeline)["steps"]]
    if step is not None and step.partition("/")[0] not in known:
        raise NotFound(f"{pipeline.name} has no step {step}.", suggest(step, known))


def find_run(db: Session, run_id: int) -> RunRow:
    if 0 < run_id <= _LARGEST_ID and (found := db.get(RunRow, run_id)):
        return found
    raise NotFound(f"There is no run {run_id}.", "`pipedeck runs` lists those that are kept.")
