"""Reports the totals that an upsert still holds of groups which a source that is read whole no longer has."""

import re

import pyarrow as pa

from core.engine.context import StepRun
from core.engine.running.routes import Route
from core.engine.state import Kind
from core.tables.table import Table
from core.words import counted, listed

_PROBLEM, _ENTRY = "vanished groups", "groups"
_MOST_GROUPS = 1000
_NAMES_A_RECORD = re.compile(r"(^|[ _])(id|no|number)$|[a-z]Id$")


class VanishedGroups:
    def __init__(self, route: Route, run: StepRun) -> None:
        self._route, self._run, self._groups = route, run, set[str]()
        is_upsert = route.sink.traits.takes_corrections and not route.replaces
        is_stamped = any(node.traits.tells_time for node in route.inner)
        self._applies = is_upsert and route.sink.gives_all and route.has_groups and not is_stamped

    def note(self, table: Table) -> None:
        """The totals of days or of single records leave a list as it rolls on, and still hold."""
        if not self._applies:
            return
        keys = table.data.select(self._route.key_in(table))
        rolls = any(
            pa.types.is_temporal(each.type) or _NAMES_A_RECORD.search(each.name) for each in keys.schema
        )
        self._applies = not rolls and len(self._groups) + len(keys) <= _MOST_GROUPS
        if self._applies:
            self._groups |= {
                self._run.secrets.scrubber("/".join(map(str, row.values()))) for row in keys.to_pylist()
            }

    def report(self) -> None:
        """Call once the run has given all of its totals."""
        entries, problems = self._run.state[Kind.PLACE], self._run.problems
        if not self._applies:
            entries.pop(_ENTRY, None)
            problems.clear(_PROBLEM)
        elif self._groups:
            given, vanished = entries.get(_ENTRY, ((), ()))
            vanished = sorted({*given, *(vanished if problems.has(_PROBLEM) else ())} - self._groups)
            entries[_ENTRY] = [sorted(self._groups), vanished[:_MOST_GROUPS]]
            if vanished:
                groups = f"{counted(len(vanished), 'group')} with no rows now: {listed(vanished, 3)}"
                problems.report(
                    _PROBLEM,
                    f"{self._run.node.id} still has the totals of {groups}",
                    "`mode: replace` keeps only the present totals. Or delete these, and dismiss this.",
                )
            else:
                problems.clear(_PROBLEM)
