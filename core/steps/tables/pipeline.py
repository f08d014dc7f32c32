from typing import Annotated

from pydantic import AliasChoices, Field

from core.engine.context import StepRun
from core.engine.step import Transform
from core.engine.traits import Input, Traits, unchanged
from core.roles import Role
from core.tables.table import Table


class Pipeline(Transform):
    """Run another pipeline on this table, and pass on its last step's rows.

    The table goes to the other pipeline's first step; if that is `rows`, it takes their place. Its steps
    show in this run, and their state is this pipeline's.

    They are taken as saved at the time of the run, and get ids such as `clean/compute`. A pipeline that
    starts with `rows` can also be run alone on those; give it `every: never`.
    """

    pipeline: Annotated[str, Role.CHILD] = Field(
        description="The name of the pipeline to run.", validation_alias=AliasChoices("pipeline", "name")
    )

    @property
    def traits(self) -> Traits:
        return Traits(address=self.pipeline, child=self.pipeline)

    def wire(self, step: str) -> Input:
        return Input(step, carries=unchanged())

    def apply(self, table: Table, run: StepRun) -> Table:
        # The graph has put the child's steps before this one.
        return table
