"""What a pipeline's next run would process, and why."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from core.engine.assignment import Node, nodes_above
from core.engine.planning import Planned, Planning
from core.engine.reports import RunStatus
from core.errors import FORESEEN, explain
from core.operations.lookup import PipelineRef, find_pipeline
from core.pipelines.graph import saved_graph
from core.pipelines.saving import saved_document
from core.words import listed
from core.workspace import Workspace
from store import pipelines, runs


@dataclass(frozen=True)
class PlanLine:
    step: str
    items: int | None
    """None where only the run can tell."""
    reason: str
    is_due: bool = True


def plan_run(workspace: Workspace, pipeline: PipelineRef) -> list[PlanLine]:
    """In the order of the steps. Nothing runs, and nothing is changed."""
    with workspace.store.read() as db:
        row = find_pipeline(db, pipeline)
        document = saved_document(db, row)
        nodes = saved_graph(db, row)
        succeeded = runs.latest(db, row.id, limit=1, statuses=[RunStatus.SUCCEEDED])
        then = pipelines.document(db, row.id, succeeded[0][0].version) if succeeded else document
    former = {step["id"]: step for step in then["steps"]}
    edited = [step["id"] for step in document["steps"] if step != former.get(step["id"])]
    removed = [step for step in former if step not in {each["id"] for each in document["steps"]}]
    lines: list[PlanLine] = []
    redone: list[str] = []
    for node in nodes:
        upstream = list(nodes_above(nodes, node.id))
        above = [each.id for each in upstream]
        if isinstance(node.step, Planned):
            planning = Planning(workspace, row.id, [each.id for each in nodes], node, upstream)
            lines += _own_work(node.step, planning, redone)
        if node.traits.in_workspace:
            touched = [
                step for step in edited if step in above or (step == node.id and not node.traits.is_costly)
            ]
            lines += _following(node, [step for step in redone if step in above], [*touched, *removed])
    return lines


def _own_work(step: Planned, planning: Planning, redone: list[str]) -> list[PlanLine]:
    """Adds the step to `redone` if it starts again on some items."""
    try:
        pending = [each for each in step.plan(planning) if each.items]
    except FORESEEN as error:
        return [PlanLine(planning.node.id, None, f"will fail: {explain(error).with_hint}", is_due=False)]
    if any(each.is_again for each in pending):
        redone.append(planning.node.id)
    return [PlanLine(planning.node.id, each.items, each.reason, each.is_due) for each in pending]


def _following(node: Node, redone: list[str], edited: Collection[str]) -> Iterator[PlanLine]:
    if redone:
        effect = "runs again on" if node.traits.is_costly else "replaces"
        yield PlanLine(node.id, None, f"{effect} whatever comes out differently from {listed(redone)}")
    if edited := [step for step in edited if step not in redone]:
        yield PlanLine(
            node.id, None, f"applies the edit of {listed(edited)} to the items that are already there"
        )
