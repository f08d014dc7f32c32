"""The base of every step's model."""

from typing import Annotated, ClassVar

from pydantic import BeforeValidator, Field

from core.durations import Duration
from core.engine.expect import Expect
from core.engine.traits import Input, Traits
from core.models import Settings
from core.roles import Role
from core.workspace import Workspace


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | int) else value


Names = Annotated[list[str], BeforeValidator(_listed, json_schema_input_type=str | list[str])]
"""One name, or a list of them."""
Columns = Annotated[Names, Role.COLUMNS]


class StepSettings(Settings):
    """What can be known of a step without running it."""

    keeps_columns: ClassVar[bool] = False
    """Whether it gives just the columns that it gets, whatever its settings."""

    use: str = Field(description="The kind of step.")
    id: str = Field("", description="The step's name in this pipeline. State belongs to it.")
    timeout: Duration | None = Field(None, description="The longest that this step may work in one run.")
    after: Names = Field([], description="Steps that must finish before this one starts.")
    expect: Expect = Field(
        default_factory=Expect,
        description="The least that this step must give for its rows to be published, in place of what is usual.",
    )

    @property
    def traits(self) -> Traits:
        return Traits()

    def wires(self, previous: str | None) -> list[Input]:
        """The steps that this one reads, given the id of the step listed before it."""
        return []

    def check(self, workspace: Workspace) -> None:
        """Raise a PipedeckError if the workspace lacks something that the step needs. Saving reports it."""
