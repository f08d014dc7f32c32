"""What a pipeline's blocks can tell about it when it is saved. A block may also be registered later."""

from collections.abc import Iterator, Sequence
from typing import Any

from core.datasets.blocks.registry import find_registered, load_block
from core.engine.assignment import Node
from core.errors import PipedeckError
from core.pipelines.definition import Document
from core.secrets.extractor import SecretExtractor
from core.templates import as_text, secrets_in
from core.workspace import Workspace


def without_credentials(workspace: Workspace, document: Document, adoption: SecretExtractor) -> Document:
    """A parameter that its block declares to be secret is one, whatever its name and its value."""

    def protected(step: Any) -> Any:
        if not (isinstance(step, dict) and isinstance(given := step.get("parameters"), dict)):
            return step
        secret = _secret_parameters(workspace, step.get("block", step.get("transformationBlockId", "")))
        typed = {name: text for name in secret & given.keys() if (text := as_text(given[name]))}
        references = {
            name: adoption.reference(name, text) for name, text in typed.items() if not secrets_in(text)
        }
        return step | {"parameters": given | references}

    if isinstance(steps := document.get("steps"), list):
        document = document | {"steps": list(map(protected, steps))}
    return adoption.protect(document)


def unmet_needs(workspace: Workspace, nodes: Sequence[Node]) -> Iterator[str]:
    for node in nodes:
        try:
            node.step.check(workspace)
        except PipedeckError as error:
            yield f"{node.id} cannot run yet. {error.message} {error.hint}".strip()


def _secret_parameters(workspace: Workspace, name_or_id: object) -> set[str]:
    try:
        block = load_block(find_registered(workspace, str(name_or_id)))
    except PipedeckError:
        return set()
    return {parameter.param for parameter in block.manifest.parameters if parameter.type == "secret"}
