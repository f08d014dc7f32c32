"""Checks a document as a whole, and makes it ready to be saved."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from core.engine.assignment import Node
from core.engine.step import Source, Step
from core.pipelines.definition import Definition, Document, absolute_folder
from core.pipelines.graph import build_graph, build_steps, require_keys, require_own_places
from core.pipelines.identity import assign_ids, replaced
from core.pipelines.library import Library
from core.pipelines.problems import InvalidPipeline, Mistake, problems_in, refuse


@dataclass(frozen=True)
class Checked:
    document: Document
    """As it was written, with each step's id."""
    definition: Definition
    nodes: list[Node]
    replaced_steps: list[str]
    """Saved steps that are gone or now read another place. Their state must be set aside."""


def read_definition(document: Document) -> Definition:
    try:
        return Definition.model_validate(document)
    except ValidationError as error:
        raise InvalidPipeline(problems_in(error, Definition, document)) from error


def check(document: Document, library: Library, saved: Document | None = None) -> Checked:
    """`saved` is the version that it replaces."""
    check_text(document)
    document, originals = _translated({key: value for key, value in document.items() if value is not None})
    steps = _steps_of(document, library)
    saved_steps = build_steps(saved["steps"], library, saved["folder"]) if saved else []
    ids = assign_ids(steps, saved_steps)
    written = [
        {"use": step["use"], "id": ""} | step | {"id": id_}
        for step, id_ in zip(document["steps"], ids, strict=True)
    ]
    document = document | {"steps": written}
    if originals:
        document["imported"] = [{"step": original, "ids": ids[became]} for original, became in originals]
    if document.get("folder"):
        document["folder"] = str(absolute_folder(document["folder"], Path.cwd()))
    definition = read_definition(document)
    nodes = build_graph(definition, library)
    require_keys(nodes, definition)
    require_own_places(nodes, definition)
    if definition.resync_window and (reason := why_no_window(nodes)):
        raise refuse(("nightly_resync",), reason)
    return Checked(document, definition, nodes, replaced(steps, ids, saved_steps))


def why_no_window(nodes: list[Node]) -> str | None:
    """Why the pipeline cannot have a resync or a backfill, if it cannot."""
    sources = [node for node in nodes if isinstance(node.step, Source) and not node.wires]
    if any(node.traits.has_window and not node.whole for node in sources):
        return None
    if sources and all(node.whole for node in sources):
        return "this pipeline reads everything on each run, so it already gets late readings"
    return (
        "no source here can be asked for a time window. That takes files or a query with a `time` "
        "(TIMESTAMP in a TOA5 file), or an API with a `time` and {{ since }} in its request"
    )


def _steps_of(document: Document, library: Library) -> list[Step]:
    """Reports the problems of the settings and of the steps together."""
    problems: list[Mistake] = []
    try:
        read_definition(document)
    except InvalidPipeline as invalid:
        problems += invalid.problems
        if any(problem.location[:1] == ("steps",) for problem in problems) or "steps" not in document:
            raise
    try:
        steps = build_steps(document["steps"], library, str(document.get("folder") or "."))
    except InvalidPipeline as invalid:
        problems += invalid.problems
    if problems:
        raise InvalidPipeline(problems)
    return steps


def check_text(document: Document) -> None:
    try:
        json.dumps(document, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, TypeError) as error:
        raise refuse((), f"the pipeline holds a value that cannot be saved: {error}") from error


def _translated(document: Document) -> tuple[Document, list[tuple[dict[str, Any], slice]]]:
    """The document with Edge Impulse's steps turned into ours, and which steps each original became."""
    given = document.get("steps")
    if not isinstance(given, list) or not all(isinstance(step, dict) for step in given):
        return document, []
    if not any("use" not in step and "name" in step for step in given):
        return document, []
    from core.pipelines.edge_impulse import masked, translate

    steps: list[dict[str, Any]] = []
    originals = []
    for original, group in zip(given, translate(given), strict=True):
        if "use" not in original:
            originals.append((masked(original), slice(len(steps), len(steps) + len(group))))
        steps += group
    return document | {"steps": steps}, originals
