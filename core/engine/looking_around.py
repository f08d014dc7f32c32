"""The base of a step that must see a changed row's neighbours, however far away in time they are."""

from collections.abc import Iterable

from core.engine.context import Focus, StepRun
from core.engine.step import Gather
from core.tables.series import InputRows
from core.tables.table import Table


class LooksAround(Gather):
    """Its inputs have `Needs.NEIGHBOURS`. Where it finds its focus in `run.horizon`, it need give only that."""

    def focus(self, changed: Iterable[tuple[str, Table]], inputs: InputRows, run: StepRun) -> Focus:
        """`changed` has the changed rows of its inputs, as they were and as they are."""
        raise NotImplementedError

    def focus_of_edit(self, former: Table, run: StepRun) -> Focus | None:
        """For when its reference, and nothing else, has changed."""
        return None
