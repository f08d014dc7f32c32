"""A run in words: its headline, what went wrong, and what each step counted."""

from typing import Any

from rich.console import RenderableType
from rich.text import Text

from console.tui.screens.runs import status_of
from console.tui.screens.view import View
from console.tui.text import badge, facts, joined, line, muted, number
from console.tui.theme import ACCENT, BUSY, WARN
from console.tui.widgets.plot import bar
from console.tui.widgets.records import as_text
from console.tui.widgets.tallies import fed
from console.wording import took
from core.operations.running.runs import Run
from core.operations.values import StepReport, StepStatus

_SHOWN_AS_TALLIES = ("dataset", "project")


def headline(view: View[Any], run: Run) -> Text:
    parts: list[Text | str] = [status_of(run)]
    parts.append(line("dry run: nothing is written", ACCENT) if run.dry else muted(run.trigger))
    if run.started_at:
        parts.append(view.ago(run.started_at))
    if run.seconds is not None:
        parts.append(f"took {took(run.seconds)}")
    elif run.started_at and view.now != run.started_at:
        parts.append(took((view.now - run.started_at).total_seconds()))
    counts = {
        "rows, but no target" if run.lacks_target else "new": run.new,
        "changed": run.changed,
        "rejected": run.rejected,
    }
    parts += [line(f"{n:,} {name}", WARN if name == "rejected" else "") for name, n in counts.items() if n]
    if (fresh := run.report.fresh) and (fresh.passed or fresh.failed):
        parts.append(f"checklist: {fresh.passed:,} passed, {fresh.failed:,} failed")
    if run.hint and not run.is_over:
        parts.append(line(run.hint, WARN))
    if run.status == "succeeded" and not any(counts.values()):
        parts.append(muted("nothing new"))
    return joined(parts, "   ")


def progress(step: StepReport) -> Text:
    """What a step is doing, or what it has delivered."""
    if step.status == StepStatus.RUNNING:
        share = bar(step.done or 0, step.total, 6, BUSY) if step.total else ""
        done = f"{(step.done or 0) / step.total:.0%}" if step.total else ""
        return joined([share, line(f"{done} {step.progress}".strip(), BUSY)], " ")
    if step.status != StepStatus.SUCCEEDED:
        return badge(step.status)[2:]
    if step.new or step.changed:
        return muted(f"{step.new:,} new" + (f", {step.changed:,} changed" if step.changed else ""))
    return muted("" if step.id == step.use else step.use)


def details(view: View[Any], run: Run, step: StepReport | None) -> list[RenderableType | None]:
    window = run.window
    return [
        *fed(run.report),
        _step_facts(step) if step else None,
        facts(
            ("Queued", view.when(run.queued_at)),
            ("Started", view.when(run.started_at)),
            ("Finished", view.when(run.finished_at)),
            ("From", view.when(window.since) if window else None),
            ("To", view.when(window.until) if window else None),
            ("Series", ", ".join(window.series) if window else None),
            ("Version", str(run.version) if run.version else "a draft"),
        ),
    ]


def _step_facts(step: StepReport) -> RenderableType:
    notes = {name: value for name, value in step.notes.items() if name not in _SHOWN_AS_TALLIES}
    delivered = f"{step.new:,} new, {step.changed:,} changed, {step.unchanged:,} unchanged"
    use = "" if step.use == step.id else muted(step.use)
    passed = f"{step.rows_in:,} in, {step.rows_out:,} out, "
    return facts(
        ("Step", joined([step.id, use, badge(step.status), muted(took(step.seconds))])),
        ("Reads", ", ".join(step.inputs)),
        ("Rows", Text.assemble(passed, number(step.rejected, WARN), " rejected")),
        ("Delivered", delivered if step.new or step.changed or step.unchanged else None),
        *((name.replace("_", " ").capitalize(), _note(value)) for name, value in notes.items()),
    )


def _note(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {as_text(inner)}" for name, inner in value.items())
    return as_text(value)
