"""Puts references in place of the credentials that were typed into a pipeline, valid or not."""

from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel

from core.datasets.blocks.registry import find_registered, load_block
from core.errors import PipedeckError
from core.pipelines.definition import Definition, Document
from core.pipelines.edge_impulse import CopiedStep, is_foreign
from core.roles import Role, settings_with
from core.secrets.extractor import SecretExtractor
from core.secrets.inline import replace_credentials
from core.steps.catalog import GROUP_OF, step_class
from core.templates import as_text, secrets_in
from core.workspace import Workspace


def without_credentials(workspace: Workspace, document: Document, extractor: SecretExtractor) -> Document:
    def protected(steps: Any) -> Any:
        """Walks down to each step, as `imported` keeps its steps one level deeper."""
        if isinstance(steps, list):
            return [protected(step) for step in steps]
        if isinstance(steps, dict) and "step" in steps and "use" not in steps:
            return steps | {"step": protected(steps["step"])}
        model = _model_of(steps)
        if model:
            steps = _without_secret_parameters(workspace, steps, model, extractor)
        return replace_credentials(steps, extractor.reference, model)

    settings: Document = replace_credentials(document, extractor.reference, Definition)
    return settings | {name: protected(document[name]) for name in ("steps", "imported") if name in document}


def _model_of(step: Any) -> type[BaseModel] | None:
    """A step whose kind is misspelt is protected as the nearest kind."""
    if not isinstance(step, dict):
        return None
    if is_foreign(step):
        return CopiedStep
    nearest = get_close_matches(str(step.get("use")), GROUP_OF, n=1)
    return step_class(nearest[0]) if nearest else None


def _without_secret_parameters(
    workspace: Workspace, step: dict[str, Any], model: type[BaseModel], extractor: SecretExtractor
) -> dict[str, Any]:
    """A parameter that its block declares to be secret is one, whatever its name and its value."""
    for setting in settings_with(model, Role.PARAMETERS):
        if isinstance(given := step.get(setting), dict):
            secret = _secret_parameters(workspace, step.get(settings_with(model, Role.BLOCK)[0], ""))
            step = step | {setting: dict(given)}
            for name in secret & given.keys():
                text = as_text(given[name])
                if text and not secrets_in(text):
                    step[setting][name] = extractor.reference(name, text)
    return step


def _secret_parameters(workspace: Workspace, name_or_id: object) -> set[str]:
    try:
        block = load_block(find_registered(workspace, str(name_or_id)))
    except PipedeckError:
        return set()  # The block may be registered later.
    return {parameter.param for parameter in block.manifest.parameters if parameter.type == "secret"}
