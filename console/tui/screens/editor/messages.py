"""What the editor says about a draft."""

from collections.abc import Sequence
from datetime import timedelta, tzinfo

from rich.text import Text

from console.tui.text import joined, key_hint, line, muted, stacked
from console.tui.theme import BAD, GOOD, MUTED, WARN
from core.operations.authoring.batch import Saved
from core.operations.authoring.drafts import Draft, Review, differences
from core.operations.values import Mistake

_DIFF_TONES = {"+": GOOD, "-": BAD}


def standing(draft: Draft, runs_when_saved: bool) -> Text:
    if runs_when_saved:
        return joined(
            [line("● Not saved yet.", WARN), key_hint("Ctrl+S", "saves, schedules and runs it.")], " "
        )
    if draft.saved is None:
        return joined([line("● Not saved yet.", WARN), muted("Nothing runs until you save.")], " ")
    if draft.changed:
        return joined(
            [line("● Changed.", WARN), muted(f"Runs use version {draft.version} until you save.")], " "
        )
    return muted(f"Version {draft.version}, as saved.")


def saved_in_words(saved: Saved) -> str:
    return " ".join([f"Saved {saved.name} as version {saved.version}.", *saved.notes])


def changes(draft: Draft) -> Text:
    return stacked(*(line(text, _DIFF_TONES.get(text[:1], MUTED)) for text in differences(draft)))


def faults(draft: Draft, problems: Sequence[Mistake], sign: str = "✗", tone: str = BAD) -> Text:
    """Each step is called by its id, as in the graph."""
    steps = draft.document["steps"]

    def named(problem: Mistake) -> Mistake:
        match problem.location:
            case ("steps", int(index), *rest) if index < len(steps):
                return Mistake((steps[index]["id"], *rest), problem.message)
        return problem

    return stacked(*(line(f"{sign} {named(problem)}", tone) for problem in problems))


def outlook(review: Review, zone: tzinfo) -> Text:
    times = [moment.astimezone(zone) for moment in review.next_runs]
    frequent = len(times) > 1 and times[1] - times[0] < timedelta(minutes=1)
    spelled = ", ".join(f"{time:%H:%M:%S}" if frequent else f"{time:%a %d %b %H:%M}" for time in times)
    schedule = f"Next runs: {spelled} {times[-1]:%Z}" if times else "It runs only by hand."
    return stacked(
        joined([line("✓", GOOD), muted(schedule)], " "), *(line(f"! {note}", WARN) for note in review.notes)
    )
