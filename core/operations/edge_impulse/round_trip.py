"""A pipeline's steps as an API caller gave them, and back. One of Edge Impulse's may be several of ours."""

from dataclasses import dataclass
from typing import Any

from core.pipelines.definition import Document
from core.pipelines.edge_impulse import Step, feed_target, translate
from core.templates import as_text

FEEDS = {"dataset": "feed_dataset", "project": "feed_project"}
"""The ids of the targets that stand for the pipeline's own `dataset` and `projectId`."""


@dataclass(frozen=True)
class GivenStep:
    settings: Step
    """Always with a `name`, which Edge Impulse's clients require."""
    became: list[Step]

    @property
    def feeds_project(self) -> bool:
        return fed(self.became[-1:], "project") is not None


def given_steps(document: Document) -> list[GivenStep]:
    steps = [step for step in document["steps"] if step["id"] not in FEEDS.values()]
    originals = {entry["ids"][0]: entry["step"] for entry in document.get("imported", []) if entry.get("ids")}
    given = []
    while steps:
        size = _steps_still_made_by(originals.get(steps[0]["id"]), steps)
        settings = originals[steps[0]["id"]] if size else {"name": steps[0]["id"]} | steps[0]
        if parameters := settings.get("parameters"):
            settings = settings | {"parameters": {name: as_text(value) for name, value in parameters.items()}}
        given.append(GivenStep(settings, steps[: size or 1]))
        steps = steps[size or 1 :]
    return given


def _steps_still_made_by(original: Step | None, steps: list[Step]) -> int:
    """0 once those steps were edited, for then the original no longer says what runs."""
    made = translate([original])[0] if original else []
    saved = [{key: value for key, value in step.items() if key != "id"} for step in steps[: len(made)]]
    return len(made) if made == saved else 0


def to_save(given: list[Step], saved: Document) -> list[Step]:
    """Steps as they were returned can be sent again, even by a client that drops the keys it does not know."""
    ours = {step.settings["name"]: step for step in given_steps(saved) if "use" in step.settings}

    def restored(step: Step) -> Step:
        name = step.get("name")
        if "use" in step:
            return {key: value for key, value in step.items() if key != "name"}
        if isinstance(name, str) and name in ours and step.keys() <= ours[name].settings.keys():
            return ours[name].became[0] | {key: value for key, value in step.items() if key != "name"}
        return step

    return [restored(step) for step in given]


def fed(steps: list[Step], kind: str) -> str | None:
    """The dataset or the project that the last such target writes to."""
    names = [str(step[kind]) for step in steps if step.get("use") == f"write_{kind}" and kind in step]
    return names[-1] if names else None


def feed_steps(steps: list[Step], saved: Document, wanted: dict[str, Any]) -> list[Step]:
    """The targets to add for the kinds in `wanted`, where an empty value means none. The others stay."""
    ours = [step for group in translate(steps) for step in group]
    added = []
    for kind, step_id in FEEDS.items():
        kept = [step for step in saved["steps"] if step["id"] == step_id]
        name = wanted.get(kind)
        if kind not in wanted or (kept and fed(kept, kind) == str(name)):
            added += kept
        elif name and all(fed([step], kind) != str(name) for step in ours):
            target = feed_target(name) if kind == "dataset" else feed_target(None, name)
            added.append(target | {"id": step_id})
    return added
