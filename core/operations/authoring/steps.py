"""The steps that a pipeline can use."""

import inspect
from dataclasses import dataclass

from pydantic import BaseModel

from core.errors import NotFound, suggest
from core.steps.catalog import GROUP_OF, step_class


@dataclass(frozen=True)
class StepKind:
    use: str
    group: str
    summary: str
    description: str
    """The first two paragraphs of the step's docstring. The reference has the rest."""
    model: type[BaseModel]


def step_kind(use: str) -> StepKind:
    if use not in GROUP_OF:
        raise NotFound(f"There is no step {use}.", suggest(use, GROUP_OF))
    model = step_class(use)
    description = "\n\n".join(inspect.cleandoc(model.__doc__ or "").split("\n\n")[:2])
    return StepKind(
        use, GROUP_OF[use], description.partition("\n")[0].partition(". ")[0].rstrip("."), description, model
    )


def step_kinds() -> list[StepKind]:
    """This imports every step."""
    return [step_kind(use) for use in GROUP_OF]
