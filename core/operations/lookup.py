"""Finding what a request names."""

from sqlmodel import Session

from core.errors import NotFound, suggest
from store import pipelines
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


def find_run(db: Session, run_id: int) -> RunRow:
    if 0 < run_id <= _LARGEST_ID and (found := db.get(RunRow, run_id)):
        return found
    raise NotFound(f"There is no run {run_id}.", "`pipedeck runs` lists those that are kept.")
