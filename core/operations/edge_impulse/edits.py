"""Creating and changing pipelines for API callers, who name only what they want changed."""

from dataclasses import dataclass
from typing import Any

from core.errors import NotFound, RequestError
from core.operations.admin.recipients import list_recipients
from core.operations.data.blocks import get_block
from core.operations.edge_impulse.round_trip import feed_steps, given_steps, to_save
from core.operations.lookup import find_pipeline
from core.operations.pipelines import pause_pipeline, resume_pipeline
from core.pipelines.definition import Document
from core.pipelines.edge_impulse import translate
from core.pipelines.notices import Notices
from core.pipelines.saving import saved_document
from core.pipelines.wiring import settings_of
from core.roles import Role
from core.workspace import Workspace

_GROUPS = ("health", "notify", "email")
_BLANK: Document = {"name": None, "every": "never", "steps": []}


@dataclass(frozen=True)
class Edit:
    """Whatever is None, or not among the keys, stays as it is."""

    settings: Document
    """Keys of a pipeline file. A null value takes the key out."""
    feeds: dict[str, Any]
    """The `dataset` and the `project` that the pipeline as a whole writes to."""
    steps: list[dict[str, Any]] | None = None
    recipient_ids: list[int] | None = None
    email_when: str | None = None
    webhook: str | None = None
    paused: bool | None = None


def create(workspace: Workspace, edit: Edit) -> int:
    """With no schedule given, the pipeline has none."""
    from core.operations.authoring.editing import create_pipeline  # It loads the engine.

    pipeline_id = create_pipeline(workspace, _edited(workspace, _BLANK, edit)).id
    if edit.paused:
        pause_pipeline(workspace, pipeline_id)
    return pipeline_id


def update(workspace: Workspace, pipeline_id: int, edit: Edit) -> None:
    from core.operations.authoring.editing import edit_pipeline

    with workspace.store.read() as db:
        pipeline = find_pipeline(db, pipeline_id)
        saved = saved_document(db, pipeline)
    edit_pipeline(workspace, pipeline_id, _edited(workspace, saved, edit), pipeline.version)
    if edit.paused:
        pause_pipeline(workspace, pipeline_id)
    elif edit.paused is not None:
        resume_pipeline(workspace, pipeline_id)


def _edited(workspace: Workspace, saved: Document, edit: Edit) -> Document:
    if "imported" in edit.settings:
        raise RequestError("`imported` is kept by pipedeck.", "Put Edge Impulse's steps in `steps`.")
    document = _merged(saved, edit.settings)
    if document.get("description") == "" and "description" not in saved:
        del document["description"]  # Their clients always send one.
    if edit.settings.get("every"):
        document.pop("cron", None)
    elif edit.settings.get("cron"):
        document.pop("every", None)
    if notify := _notify_changes(workspace, saved, edit):
        document = _merged(document, {"notify": notify})
    steps = [step for given in given_steps(saved) for step in given.became]
    if edit.steps is not None and edit.steps != [given.settings for given in given_steps(saved)]:
        steps = to_save(edit.steps, saved)
        _require_registered_blocks(workspace, steps)
        document.pop("imported", None)
    return document | {"steps": steps + feed_steps(steps, saved, edit.feeds)}


def _merged(saved: Document, changes: Document) -> Document:
    merged = dict(saved)
    for key, value in changes.items():
        if key in _GROUPS and isinstance(value, dict):
            value = _merged(saved[key] if isinstance(saved.get(key), dict) else {}, value)
        merged[key] = value
    return {key: value for key, value in merged.items() if value is not None}


def _notify_changes(workspace: Workspace, saved: Document, edit: Edit) -> Document:
    before = Notices.model_validate(saved.get("notify") or {})
    email: Document = {}
    if edit.recipient_ids is not None:
        known = {recipient.id: recipient.address for recipient in list_recipients(workspace)}
        if unknown := set(edit.recipient_ids) - known.keys():
            hint = "`pipedeck recipient add ADDRESS` gives an address its id."
            raise RequestError(f"There is no recipient with the id {min(unknown)}.", hint)
        # The caller cannot see addresses that have no id, so leaving them out does not mean removing them.
        unseen = [address for address in before.email.to if address not in known.values()]
        addresses = list(dict.fromkeys([*unseen, *(known[number] for number in edit.recipient_ids)]))
        if set(addresses) != set(before.email.to):
            email["to"] = addresses
    if edit.email_when not in (None, before.email.when):
        email["when"] = edit.email_when
    changes: Document = {"email": email} if email else {}
    if edit.webhook not in (None, before.webhook.url if before.webhook else ""):
        # The old headers go too: they were meant for the old address.
        changes["webhook"] = edit.webhook or None
    return changes


def _require_registered_blocks(workspace: Workspace, steps: list[dict[str, Any]]) -> None:
    for step in (step for group in translate(steps) for step in group):
        for setting in step.keys() & settings_of(step, Role.BLOCK):
            try:
                get_block(workspace, str(step[setting]))
            except NotFound as missing:
                hint = "Register it on this machine with `pipedeck block add DIR --id N`."
                raise RequestError(missing.message, hint) from None
