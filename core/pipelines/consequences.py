"""What an edit means for a pipeline's state, in words."""

from collections.abc import Collection, Iterator, Sequence

from core.engine.settings import StepSettings
from core.engine.state import OF_THE_ENGINE, PROGRESS, Kind
from core.engine.step import Source, Step, Target
from core.pipelines.state_edits import belongs_to
from core.pipelines.validation import Checked
from core.roles import Role, settings_with


def consequences(
    saved: Sequence[Step], saved_folder: str | None, checked: Checked, remembered: Collection[tuple[str, str]]
) -> Iterator[str]:
    """`remembered` has the step and the kind of all the state that there is."""
    steps = {node.id: node.step for node in checked.nodes}
    before = {step.id: step for step in saved if step.id not in checked.replaced_steps}
    for step_id in checked.replaced_steps:
        if any(belongs_to(owner, step_id) and kind not in OF_THE_ENGINE for owner, kind in remembered):
            fate = "is another source or step now, and starts afresh" if step_id in steps else "is gone"
            yield f"{step_id} {fate}. Its old state is set aside; `state undo` brings it back."

    incremental = {node.id for node in checked.nodes if not node.whole} - set(checked.replaced_steps)
    underway = {step_id for step_id, kind in remembered if kind in PROGRESS} & incremental
    if underway and checked.definition.folder != saved_folder:
        yield (
            f"Relative paths now start at {checked.definition.folder}, not {saved_folder}. Positions are kept, so "
            "a target that has moved with them gets only new rows, unless you use `pipedeck replay`."
        )
    # With a history, a replay or a reread is offered in place of these notes.
    forgetful = {step_id for step_id in underway if (step_id, Kind.HISTORY) not in remembered}
    for step_id, step in steps.items():
        old = before.get(step_id)
        if isinstance(step, Source) and step_id in underway and old:
            yield from _of_source(old, step, step_id in forgetful)
        elif isinstance(step, Target) and forgetful and "/" not in step_id and not _same_place(old, step):
            yield (
                f"{step_id} is a new target, and gets only the rows that are read from now on. "
                "For earlier ones, use `backfill` or `state clear --positions`."
            )
        if isinstance(step, Target) and isinstance(old, Target) and underway:
            yield from _of_destinations(old, step)


def _of_destinations(old: Target, new: Target) -> Iterator[str]:
    before, now = old.traits.platform, new.traits.platform
    if not (before and now) or before.request == now.request:
        return
    if before.place == now.place:
        yield (
            f"{new.id} keeps its destinations, so the change to `destination.create` applies to new series only. "
            "To create them all anew, use `destination forget`."
        )
    else:
        yield (
            f"{new.id} feeds another platform now, so its next run creates every destination there. "
            "To go on feeding those that exist, `revert` this edit."
        )


def _of_source(old: Step, new: Source, is_forgetful: bool) -> Iterator[str]:
    neutral = {*StepSettings.model_fields, *settings_with(type(new), Role.TRANSPORT)}
    changed = [name for name, value in new if name not in neutral and value != getattr(old, name)]
    if not _same_place(old, new):
        yield (
            f"{new.id} reads another place but keeps its positions, because it keeps its id. "
            f"If this is a different source, use `state clear --step {new.id}`."
        )
    elif changed and is_forgetful:
        yield (
            f"{new.id} keeps its positions, so the change to {', '.join(changed)} applies to new rows only. "
            "To read earlier ones again, use `state rewind`."
        )


def _same_place(old: Step | None, new: StepSettings) -> bool:
    return old is not None and old.traits.address == new.traits.address
