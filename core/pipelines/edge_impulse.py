"""Turns the steps that Edge Impulse's "Copy as pipeline step" gives into pipedeck's own."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from core.errors import RequestError
from core.roles import Role
from core.templates import as_text

Step = dict[str, Any]

_KEYS_OF_THEIRS = ("projectApiKey", "projectHmacKey")
_LAYOUTS = {"no-subfolders": "flat", "subfolder-per-item": "per_item", "use-full-path": None, None: None}


class CopiedStep(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, defer_build=True)

    name: str
    transformation_block_id: Annotated[int | None, Role.BLOCK] = None
    builtin_transformation_block: Annotated[dict[str, Any] | None, Role.JSON] = None
    filter: str | None = None
    path_filters: list[dict[str, str]] | None = None
    parameters: Annotated[dict[str, Any] | None, Role.PARAMETERS] = None
    extra_cli_arguments: Annotated[str | None, Role.ARGUMENTS] = None
    transformation_parallel: int | None = None
    upload_type: Literal["project", "dataset"] | None = None
    project_id: int | None = None
    connection: Annotated[str | None, Role.DATA] = None
    """pipedeck's own. It holds the key of the hosted project, to which the samples then go."""
    new_project_name: str | None = None
    category: Literal["training", "validation", "testing", "split"] | None = None
    label: str | None = None
    output_dataset_name: str | None = None
    output_path_in_dataset: str | None = None
    output_dataset_path_rule: Literal["no-subfolders", "subfolder-per-item", "use-full-path"] | None = None


def is_foreign(step: Mapping[str, Any]) -> bool:
    theirs = {field.alias for field in CopiedStep.model_fields.values()} - {"connection"}
    return "use" not in step and not theirs.isdisjoint(step)


def masked(step: Mapping[str, Any]) -> Step:
    """The step without the keys of a hosted project, which nothing here uses and so nothing should keep."""
    return {key: value for key, value in step.items() if key not in _KEYS_OF_THEIRS}


def translate(steps: Sequence[Mapping[str, Any]]) -> list[list[Step]]:
    """For each step, the steps that it becomes. One of pipedeck's own stays as it is."""
    return [_translate(_read(step)) if is_foreign(step) else [dict(step)] for step in steps]


def feed_target(dataset: str | None = None, project_id: int | None = None) -> Step:
    """The last step of a pipeline that, as a whole, feeds a dataset or a project."""
    if dataset:
        return {"use": "write_dataset", "dataset": dataset}
    return {"use": "write_project", "project": str(project_id)}


def _read(step: Mapping[str, Any]) -> CopiedStep:
    try:
        return CopiedStep.model_validate(step)
    except ValidationError as error:
        first = error.errors()[0]
        raise RequestError(
            f"The step {step.get('name', 'from Edge Impulse')} is wrong at {first['loc'][0]}: {first['msg']}.",
            "Copy it again; a step of pipedeck's own starts with `use`.",
        ) from None


def _translate(step: CopiedStep) -> list[Step]:
    if step.builtin_transformation_block:
        kind = step.builtin_transformation_block.get("type", "of no type")
        raise RequestError(
            f"The step {step.name} is the built-in action {kind}, which works only inside Edge Impulse.",
            "Use list_files or read_dataset with write_project, or a block of your own.",
        )
    target = _target(step)
    if step.transformation_block_id is not None:
        return [_block(step, target), *target]
    selection = _given(filter=step.filter, path_filters=step.path_filters)
    if not (selection and target):
        raise RequestError(
            f"The step {step.name} does nothing.",
            "Give it a transformationBlockId, or a filter and a target; a step of pipedeck's own needs `use`.",
        )
    return [{"use": "read_dataset", **selection}, *target]


def _block(step: CopiedStep, target: list[Step]) -> Step:
    feeds_project = bool(target) and target[0]["use"] != "write_dataset"
    return _given(
        use="block",
        block=str(step.transformation_block_id),
        filter=step.filter,
        path_filters=step.path_filters,
        parameters={name: as_text(value) for name, value in (step.parameters or {}).items()},
        arguments=step.extra_cli_arguments,
        parallel=step.transformation_parallel or None,
        # There, a project gets only what the block wrote.
        keep_input=False if feeds_project else None,
        upload=_given(category=step.category or "split", label=step.label) if feeds_project else None,
    )


def _target(step: CopiedStep) -> list[Step]:
    """A standalone step may carry an `uploadType` and name no target."""
    project = step.project_id or step.new_project_name
    if project and step.upload_type != "dataset":
        use = "write_edge_impulse" if step.connection else "write_project"
        samples = _given(category=step.category, label=step.label)
        return [_given(use=use, project=str(project), connection=step.connection) | samples]
    if step.output_dataset_name and step.upload_type != "project":
        placing = _given(folder=step.output_path_in_dataset, layout=_LAYOUTS[step.output_dataset_path_rule])
        return [feed_target(step.output_dataset_name) | placing]
    return []


def _given(**settings: Any) -> Step:
    return {name: value for name, value in settings.items() if value not in (None, "", [], {})}
