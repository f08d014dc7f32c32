"""The columns that reach each step of a draft, as a recent run or a local sample file shows them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from core.engine.file_steps import Sampled
from core.engine.queries.expressions import parse
from core.engine.records.recording import recorded_columns
from core.errors import PipedeckError, suggest
from core.lists import as_list
from core.operations.authoring.drafts import Draft
from core.operations.authoring.sampling import Sampler
from core.operations.running.runs import list_runs
from core.pipelines import wiring
from core.pipelines.definition import Document
from core.pipelines.files import write_yaml
from core.pipelines.problems import Mistake
from core.roles import Role
from core.steps.catalog import GROUP_OF, step_class
from core.tables.table import match_column
from core.workspace import Workspace

_DIRECTION = re.compile(r"\s+(asc|desc)$", re.IGNORECASE)
_CLOCK = re.compile(r"(current_|local)(date|time|timestamp)", re.IGNORECASE)
"""These are parsed as columns."""
_RUNS_LOOKED_AT = 5


def column_settings(step: Document) -> list[str]:
    """The settings of a step in which columns are named."""
    return [*_naming(step), *wiring.settings_of(step, Role.EXPRESSIONS)]


class ColumnFinder:
    """It reads a sample file once for each set of settings."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._sampled: dict[str, list[str]] = {}

    def find(self, draft: Draft, previews: Sequence[int]) -> dict[str, list[str]]:
        """By step: what its inputs give, or what a source reads. `previews` are the draft's dry runs, oldest first."""
        runs = list(reversed(previews))
        if draft.pipeline_id:
            runs += [run.id for run in list_runs(self._workspace, draft.pipeline_id, _RUNS_LOOKED_AT)]
        steps = draft.document["steps"]
        inputs = wiring.inputs(steps)
        given: dict[str, list[str]] = {}
        reaching = {}
        for step in steps:
            name = step["id"]
            found = [column for giver in inputs[name] for column in given.get(giver, ())]
            if not all(given.get(giver) for giver in inputs[name]):
                found = []
            recordings = (recorded_columns(self._workspace.run_folder(run), name) for run in runs)
            recorded = next(filter(None, recordings), [])
            if not inputs[name]:
                sampled = self._sample(draft, step)
                found, given[name] = [*sampled, *recorded], recorded or sampled
            else:
                given[name] = found if step_class(step["use"]).keeps_columns else recorded
            reaching[name] = list(dict.fromkeys(found))
        return reaching

    def _sample(self, draft: Draft, step: Document) -> list[str]:
        model = step_class(step["use"]) if step["use"] in GROUP_OF else None
        if not (model and issubclass(model, Sampled) and (path := model.local_path(step))):
            return []
        naming = column_settings(step)
        settings = {key: value for key, value in step.items() if key not in naming}
        place = Path(draft.document.get("folder") or ".", Path(path).expanduser())
        key = f"{place} {settings}"
        if key not in self._sampled:
            self._sampled[key] = []
            with suppress(PipedeckError, OSError):  # The review, or a preview, says what is wrong.
                self._sampled[key] = Sampler(self._workspace, place).column_names(settings)
        return self._sampled[key]


def unseen_columns(draft: Draft, reaching: dict[str, list[str]]) -> Iterator[Mistake]:
    """Names that are likely misspelt. They do not stop a save, as a column may come with later rows."""
    steps = draft.document["steps"]
    for index, step in enumerate(steps):
        if not (columns := reaching.get(step["id"])):
            continue
        # An earlier step may have been given the column since the run. A source may have used its own up.
        makers: list[object] = [*steps[:index], *map(step.get, wiring.settings_of(step, Role.ADDRESS))]
        if GROUP_OF.get(step["use"]) == "sources" and draft.saved:
            makers += [saved for saved in draft.saved["steps"] if saved["id"] == step["id"]]
        for setting in wiring.settings_of(step, Role.NEW_COLUMNS):
            if isinstance(step.get(setting), dict):
                makers += step[setting]
        mentioned = write_yaml(makers)
        for setting, name in _columns_named(step):
            is_mentioned = re.search(rf"(?<!\w){re.escape(name)}(?!\w)", mentioned, re.IGNORECASE)
            if not (is_mentioned or match_column(name, columns)):
                message = f"no column {name} has been seen here. {suggest(name, columns)}"
                yield Mistake(("steps", index, setting), message)


def _naming(step: Document) -> list[str]:
    parsed = [] if wiring.sockets(step) else wiring.settings_of(step, Role.PARSED_COLUMNS)
    return [*parsed, *wiring.settings_of(step, Role.COLUMNS)]


def _columns_named(step: Document) -> Iterator[tuple[str, str]]:
    for setting in _naming(step):
        value = step.get(setting)
        names = list(value) if isinstance(value, dict) else as_list(value)
        for name in names:
            if isinstance(name, str) and not set(name) & set("*?{"):
                yield setting, _DIRECTION.sub("", name)
    for setting in wiring.settings_of(step, Role.EXPRESSIONS):
        value = step.get(setting)
        expressions = list(value.values()) if isinstance(value, dict) else [value]
        for expression in expressions:
            with suppress(ValueError, PipedeckError):  # The review says what is wrong with it.
                # An arrow is followed by a key of the metadata, or the body of a lambda.
                if isinstance(expression, str) and "->" not in expression:
                    used = parse(expression).columns or ()
                    yield from ((setting, name) for name in used if not _CLOCK.fullmatch(name))
