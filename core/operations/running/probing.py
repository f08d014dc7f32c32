"""Tries a draft's step on what a recent run recorded. Nothing is fetched."""

from pathlib import Path

from core.engine.probe import Finding as Finding
from core.engine.probe import Probe as Probe
from core.engine.probe import ProbeInput, Probing
from core.engine.records.recording import Stream, recorded
from core.errors import PipedeckError
from core.operations.authoring.drafts import Draft
from core.operations.running.runs import list_runs
from core.pipelines import wiring
from core.steps.catalog import GROUP_OF, step_class
from core.tables.table import Table
from core.workspace import Workspace

_SAMPLE_ROWS = 10
_RUNS_LOOKED_AT = 5


def probe_step(workspace: Workspace, draft: Draft, index: int, previews: list[int]) -> Probe | None:
    """None if a preview must first give a sample. `previews` are the ids of the draft's dry runs, oldest first."""
    steps = draft.document["steps"]
    step, use = steps[index], str(steps[index].get("use"))
    if use not in GROUP_OF or not issubclass(kind := step_class(use), Probing):
        return Probe([])
    runs = previews[::-1]
    if draft.pipeline_id:
        runs += [run.id for run in list_runs(workspace, draft.pipeline_id, _RUNS_LOOKED_AT)]
    inputs = wiring.inputs(steps)[step["id"]]
    giver, stream = (inputs[0], Stream.OUTPUT) if inputs else (step["id"], Stream.ANSWER)
    samples = (_first_rows(workspace.run_folder(run), giver, stream) for run in runs)
    try:
        return kind.probe(
            step, ProbeInput(Path(draft.document.get("folder") or "."), next(filter(None, samples), None))
        )
    except PipedeckError as error:
        return Probe([], error.with_hint)
    except OSError as error:
        return Probe([], f"The sample cannot be read: {error.strerror}.")


def _first_rows(folder: Path, step: str, stream: Stream) -> Table | None:
    parts: list[Table] = []
    for table in recorded(folder, step, stream):
        if parts and table.data.schema != parts[0].data.schema:
            break
        parts.append(table)
        if sum(map(len, parts)) >= _SAMPLE_ROWS:
            break
    return Table.concat(parts).slice(0, _SAMPLE_ROWS) if parts else None
