"""What a sink remembers of the steps before it. Only what it has published teaches it."""

from collections.abc import Iterable
from functools import cached_property

from core.engine.assignment import Node
from core.engine.context import StepRun
from core.engine.expectations.ancestry import Ancestry
from core.engine.expectations.findings import JudgedOutput
from core.engine.expectations.usual import Usual, UsualCount
from core.engine.expectations.witnesses import Sample
from core.engine.state import Kind
from core.tables.census import FEWEST_MISSED, Census
from store import runs

_SAMPLE, _REFUSED = "/sample", "/refused"
"""The other entries are named after steps, and no id starts with a slash."""


class Memory:
    def __init__(self, run: StepRun, ancestry: Ancestry, now: int) -> None:
        self._run, self._state, self._ancestry, self._now = run, run.state, ancestry, now
        self._seen: dict[str, JudgedOutput] = {}

    @property
    def sample(self) -> Sample:
        found: Sample = self._state[Kind.USUAL].get(_SAMPLE, {})
        return found

    def knows(self, node: Node) -> bool:
        return node.id in self._state[Kind.USUAL]

    def subject(self, node: Node, census: Census, is_reference: bool = False) -> JudgedOutput:
        """An edit starts the learning anew, unless it follows a refusal: then it must prove to be a mend."""
        entries, usual = self._state[Kind.USUAL], Usual()
        if stored := entries.get(_entry(node, is_reference)):
            usual = Usual.load(stored)
        if usual.settings != self._ancestry.settings[node.id] and _REFUSED not in entries:
            usual = Usual()
        if not (stored or is_reference) and self._ancestry.replaces and node.id in self._last_counts:
            usual = Usual(rows=UsualCount((self._last_counts[node.id],)))
        # One row of a table may have met millions of readings.
        is_table = is_reference or node.id in self._ancestry.tables
        needs_a_row = self._ancestry.replaces and not (node.inputs or usual.rows.comes_and_goes)
        return JudgedOutput(node, census, usual, 1 if is_table else FEWEST_MISSED, is_reference, needs_a_row)

    @cached_property
    def _last_counts(self) -> dict[str, int]:
        """After an upgrade, or once the state was cleared, the last success still tells how many rows are usual."""
        with self._run.workspace.store.read() as db:
            last = runs.success_before(db, self._run.assignment.run_id)
            return {step["id"]: step["rows_out"] for step in last.steps} if last else {}

    def note(self, subjects: Iterable[JudgedOutput]) -> None:
        """Of several passes in one run, the last is learned from."""
        self._seen |= {_entry(subject.node, subject.is_reference): subject for subject in subjects}

    def note_refusal(self) -> None:
        self._state[Kind.USUAL][_REFUSED] = True
        self._state.save_now(Kind.USUAL)

    def learn(self, sample: Sample) -> None:
        if not self._seen:
            return
        entries = self._state[Kind.USUAL]
        for name, subject in self._seen.items():
            settings = self._ancestry.settings[subject.node.id]
            entries[name] = subject.usual.after(
                subject.census, settings, self._now, subject.fewest_rows_missed, subject.fewest_missed
            ).dump()
        if sample:
            entries[_SAMPLE] = sample
        entries.pop(_REFUSED, None)


def _entry(node: Node, is_reference: bool) -> str:
    return f"/table of {node.id}" if is_reference else node.id
