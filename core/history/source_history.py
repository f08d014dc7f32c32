"""Every distinct row that one source has read. It takes each round, and keeps what it does not know."""

from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from core.history.columns import (
    BOOKKEEPING,
    CHANGE,
    COPY_OF,
    FILE,
    GONE,
    ID,
    LINE,
    PLACE,
    SEEN,
    with_values,
)
from core.history.edited_files import (
    Comparison,
    first_line,
)
from core.history.file_sightings import FileSightings
from core.history.forgotten import Forgotten
from core.history.frontier import Frontier
from core.history.meeting import Meeting, Rules
from core.history.missing import Missing
from core.history.moves import Moves
from core.history.numbers import Numbers
from core.history.parts import ADDED, COLUMNS, REVISED, SUMMARY, time_span
from core.history.provenance import Provenance, ReadKind
from core.history.records import MOST_STAGES, Answers, are_channels, in_stages, is_outdated
from core.history.respelling import spelled_as_kept
from core.history.row_log import Increment, RowLog
from core.history.scope import LATEST, Scope
from core.history.shelf import Shelf, storable
from core.history.stamping import stamped
from core.history.triage import triage
from core.tables.matching import among_rows, has_repeats
from core.tables.origins import Origins
from core.tables.schemas import agree, conform, holding_lists, widened
from core.tables.table import Shape, Table, match_column

_AGAIN = (ReadKind.AGAIN, ReadKind.COMPLETED)
_RANGED_COLUMNS = 4
_MANY_CLASHES = 2_000


@dataclass(frozen=True)
class Taken:
    """One change, for the targets that have all before it."""

    change: int
    increment: Increment
    is_late: bool = False
    """Whether any row may be older than one that its series had."""


@dataclass(frozen=True)
class Identity:
    """What tells a source's rows apart, besides their own key."""

    names_series: bool = False
    """Whether the user has said what tells loggers apart."""
    also: tuple[str, ...] = ()
    """Columns of the targets' own keys. Rows that differ in these never correct each other."""
    ignored: tuple[str, ...] = ()
    """Columns that say where a row was found, and not what it is."""
    keeps_versions: bool = False
    """Whether a target appends, and so is given each version of a record."""
    infers_key: bool = False
    """Whether no target needs the earlier versions of a record with no key, which a total would count too."""
    is_summed: bool = False
    """Whether a total is made from the rows."""
    names_key: bool = False
    """Whether the user has said what identifies a row."""


class History:
    def __init__(self, shelf: Shelf, numbers: Numbers, identity: Identity) -> None:
        self.shelf, self._numbers, self._identity = shelf, numbers, identity
        self._entries = shelf.entries
        self.columns, self.shape = pa.schema([]), Shape()
        if stored := self._entries.get(COLUMNS):
            self.columns = pa.ipc.read_schema(pa.py_buffer(b64decode(stored[0])))
            self.shape = Shape.from_json(stored[1])
        self._summary = {"rows": 0, "clashes": 0, "sole_file": None, **self._entries.get(SUMMARY, {})}
        self._schema = pa.schema([*self.columns, *BOOKKEEPING])
        self.rows = RowLog(shelf, ADDED, REVISED, lambda: self._schema)
        self.copies = RowLog(shelf, "copies", "uncopied", self._copies_schema)
        if not self._summary.get("holds_lists"):  # An earlier version took the type of the latest list.
            self.columns = self.rows.holding_lists(self.columns)
            self._schema = pa.schema([*self.columns, *BOOKKEEPING])
        self.forgotten, self.missing = Forgotten(shelf), Missing(shelf)
        self.moves = Moves(self._entries, self.rows)
        self.takes_delivered = False
        """Whether the targets have had even the rows that it does not know."""
        self.displaced: list[pa.Table] | None = None
        """Set while files are read with new settings: the lines that they had dropped, whose keys others now have."""
        self._frontier: Frontier | None = None
        self._readings: dict[int, ReadKind] = {}
        self._answers = Answers()
        self._read_again: defaultdict[int, list[pa.Table]] = defaultdict(list)
        self.outdated: list[pa.Table] = []
        """Retried rows that were not taken, as a later row has their key."""
        self.disputes: list[tuple[str, str]] = []
        self.edited: dict[str, tuple[int, int]] = {}
        """The files that were read again, and have lost no line but by an edit, each with its `first_line`."""

    @property
    def complete_from(self) -> int | None:
        """The time before which rows may be missing that the source once gave."""
        found: int | None = self._summary.get("complete_from")
        return found

    @property
    def erased_until(self) -> int | None:
        """The latest time of which a target may have rows that the history has lost. A reread may not find all."""
        times = (
            self._summary.get("erased_until"),
            self.complete_from,
            *(last for _, last in self.missing.spans),
        )
        return max((time for time in times if time is not None), default=None)

    @property
    def has_clashes(self) -> bool:
        return bool(self._summary["clashes"] or self._summary.get("wrong_key"))

    @property
    def first_time(self) -> int | None:
        span = time_span(self._entries)
        return span[0] if span else None

    @property
    def identifying_columns(self) -> list[str]:
        rules = self._rules()
        return rules.key or rules.content

    def conformed(self, rows: pa.Table) -> pa.Table:
        return self._spelled_as_kept(conform(storable(rows), self.columns))

    def note(self, **facts: object) -> None:
        self._summary |= facts
        self._entries[SUMMARY] = dict(self._summary)

    def take(
        self, table: Table, origins: Origins, provenance: Callable[[int], Provenance], now: int
    ) -> Iterator[Taken]:
        """`provenance` gives that of each place, by its index. The rows of a file read again wait for `end`."""
        if not table.columns:
            return
        data = storable(table.data)
        self._adopt(data, table.shape)
        if not len(table):
            return
        rows, described = stamped(conform(data, self.columns), table.origins, origins, provenance, now)
        self._readings |= {each.file: each.reading for each in described}
        self._answers.describe(described)
        if self.shape.key or any(each.reading is not ReadKind.APPENDED for each in described):
            rows = self._spelled_as_kept(rows)
        if again := [each.file for each in described if each.reading in _AGAIN]:
            for file in set(again):
                self._read_again[file].append(rows.filter(pc.equal(rows[FILE], file)))
            rows = rows.filter(pc.invert(pc.is_in(rows[FILE], pa.array(again, pa.int64()))))
        if left := self._left_by_moves(rows):
            yield from self.withdraw(left)
            rows = rows.filter(pc.invert(among_rows(rows, left)))
        ids = self._answers.implied_key(self.columns)
        if ids and self._identity.is_summed and not (self.shape.key or self._identity.infers_key):
            self.moves.note_versions(rows, ids, self.columns.names)
        if rows.num_rows:
            yield from self._keep_in_stages(rows, described[0])

    def end(
        self, files: Sequence[Provenance], admits: Callable[[Provenance, pa.Table, Comparison], bool]
    ) -> Iterator[Taken]:
        """These files have been read again to their ends. `admits` says whether to take each one's content."""
        read = {each: self._read_again.pop(each.file, []) for each in files}
        if not self.columns.names:
            return
        contents = {
            each: pa.concat_tables([self.rows.nothing(), *(conform(rows, self._schema) for rows in tables)])
            for each, tables in read.items()
        }
        sightings = FileSightings(self.rows, self.copies, self._entries, self._rules(), self.shape, contents)
        arrivals, vanished = [self.rows.nothing()], [self.rows.nothing()]
        for provenance, content in contents.items():
            edition = sightings.compare(provenance, self.displaced is not None)
            found = edition.found
            if not admits(provenance, content, found):
                continue
            sightings.note_start(edition, self._numbers.ids(1))
            if found.from_id is None:
                self.note(sole_file=0)
            if not found.has_rolled and content.num_rows:
                self.edited[content[PLACE][0].as_py()] = first_line(edition.own, edition.start)
            if self.displaced is not None:
                self.displaced.append(edition.displaced)
            arrivals.append(found.arrivals)
            vanished += [found.vanished, sightings.retried_and_deleted(edition, content)]
        new, gone = pa.concat_tables(arrivals), pa.concat_tables(vanished)
        if new.num_rows or gone.num_rows:
            yield from self._keep(new, gone, is_delivered=False, page=new)

    def withdraw(self, keys: pa.Table) -> Iterator[Taken]:
        """Withdraw the rows that agree with one of these in all of its columns."""
        if (rows := self.rows.find(keys)).num_rows:
            change = self._numbers.change()
            self.rows.append(
                rows.slice(0, 0), with_values(rows, {CHANGE: change, GONE: True}), self._ranged()
            )
            self.note(rows=self._summary["rows"] - rows.num_rows)
            yield Taken(change, Increment(rows, rows.slice(0, 0)))

    def earlier_versions(self) -> pa.Table:
        """The ids of the rows that are, under a new key, earlier versions of another row."""
        rules = self._rules()
        if not (version := rules.marks.version) or self.shape.time in rules.key:
            return self.rows.nothing().select([ID])
        kept = chain([self.rows.nothing()], self.rows.read(Scope()))
        rows = pa.concat_tables(each.select([ID, *rules.record, version]) for each in kept)
        return rows.filter(is_outdated(rows, rows, rules.record, version)).select([ID])

    def erase(self, scope: Scope, delivered: int, now: int, complete_from: int | None) -> int:
        """Erase the rows in the scope that have not changed since `delivered`, and give their number."""
        erased, content = 0, self._rules().content
        for rows in self.rows.erase(scope, delivered):
            if rows.num_rows:
                self.forgotten.add(rows, content, self.shape.time, now)
                last = pc.max(rows[self.shape.time].cast(pa.int64())).as_py() if self.shape.time else None
                self.note_loss(LATEST if last is None else last)
            erased += rows.num_rows
        for _ in self.copies.erase(scope, delivered):
            pass
        if erased:
            ends = [time for time in (complete_from, self.complete_from) if time is not None]
            self.note(rows=self._summary["rows"] - erased, complete_from=max(ends, default=None))
        return erased

    def note_loss(self, until: int) -> None:
        self.note(erased_until=max(until, self._summary.get("erased_until", until)))

    def recount(self) -> None:
        self.note(rows=sum(map(len, self.rows.read(Scope()))))

    def merge(self, fewest: int, places: Sequence[int]) -> None:
        self.rows.merge(fewest, places)
        self.copies.merge(fewest, ())

    def _spelled_as_kept(self, rows: pa.Table) -> pa.Table:
        return spelled_as_kept(rows, self.rows, self.identifying_columns, self.columns.names)

    def _left_by_moves(self, rows: pa.Table) -> pa.Table | None:
        """The ids and keys that records had before these rows corrected their time or series."""
        rules, shape = self._rules(), self.shape
        is_reading = rules.key == [*shape.series, shape.time] and not self._identity.names_key
        if not (rules.marks.ids and rules.marks.version and is_reading and rows.num_rows):
            return None
        series = self._opened_frontier().last
        return self.moves.left_by(rows, rules.marks, shape, series, self._summary["rows"])

    def _keep_in_stages(self, rows: pa.Table, provenance: Provenance) -> Iterator[Taken]:
        rules = self._rules()
        are_messages = provenance.reading is ReadKind.MESSAGES and bool(rules.key)
        if are_messages and self._are_channels(
            rows, rules
        ):  # They must clash, to show that the key is wrong.
            self._readings[provenance.file], are_messages = ReadKind.ANSWER, False
        is_logged = are_messages and self._identity.keeps_versions
        version = LINE if is_logged else rules.marks.version
        stages = self._stages(rows, rules, version) if version else [rows]
        for stage in stages:
            yield from self._keep(stage, rows.slice(0, 0), provenance.is_delivered, page=rows)
        if len(stages) > MOST_STAGES and version and not is_logged:  # The oldest versions came as a clash.
            kept = self.rows.find(stages[0].select(rules.record))
            yield from self.withdraw(kept.filter(is_outdated(kept, kept, rules.record, version)).select([ID]))

    def _stages(self, rows: pa.Table, rules: Rules, version: str) -> list[pa.Table]:
        if rules.marks.version and self._are_channels(rows, rules):
            self.note(has_channels=rules.key)
            return [rows]
        return in_stages(rows, rules.record, version, self._identity.keeps_versions)

    def _are_channels(self, rows: pa.Table, rules: Rules) -> bool:
        values = [name for name in rules.content if name not in (*rules.record, rules.marks.version)]
        is_reading = rules.record == [*self.shape.series, self.shape.time]
        return is_reading and are_channels(rows, rules.record, values)

    def _keep(
        self, rows: pa.Table, vanished: pa.Table, is_delivered: bool, page: pa.Table
    ) -> Iterator[Taken]:
        """`page` has all the rows that came with these."""
        is_delivered = is_delivered or self.takes_delivered
        change = 0 if is_delivered else self._numbers.change()
        if self.forgotten and rows.num_rows:
            rows = rows.filter(pc.invert(self._was_forgotten(rows)))
        first_id = self._numbers.ids(rows.num_rows)
        rows = with_values(rows, {ID: pa.arange(first_id, first_id + rows.num_rows), CHANGE: change})
        self._note_wrong_key(rows)
        rules = self._rules()
        may_be_known = self._may_be_known(rows, rules)
        wanted = pa.concat_tables([may_be_known, vanished]).select(rules.key or rules.content)
        kept = self.rows.find(wanted) if wanted.num_rows else self.rows.nothing()
        if kept.num_rows and (version := rules.marks.version):
            standing = self._answers.still_given(kept, page.select([*rules.record, version]))
            rows = rows.filter(pc.invert(is_outdated(rows, standing, rules.record, version)))
        if kept.num_rows or self._meet_each_other(rows, rules):
            increment = self._settle(kept, rows, vanished, rules, change)
        else:
            self.rows.append(rows, rows.slice(0, 0), self._ranged())
            increment = Increment(rows.slice(0, 0), rows)
        if increment.before.num_rows or increment.after.num_rows:
            self.note(rows=self._summary["rows"] + increment.after.num_rows - increment.before.num_rows)
            if not is_delivered:
                yield Taken(change, increment, is_late=bool(may_be_known.num_rows))

    def _was_forgotten(self, rows: pa.Table) -> pa.Array:
        """With no key, a line that is added to a file is a new row, whatever it holds."""
        growing = [file for file, reading in self._readings.items() if reading is ReadKind.APPENDED]
        is_added = pc.is_in(rows[FILE], pa.array([] if self.shape.key else growing, pa.int64()))
        return pc.and_not(self.forgotten.holds(rows, self.shape.time), is_added)

    def _may_be_known(self, rows: pa.Table, rules: Rules) -> pa.Table:
        files = pc.unique(rows[FILE]).to_pylist()
        is_sole = len(files) == 1 and files[0] > 0 and self._summary["sole_file"] in (None, files[0])
        if rows.num_rows:
            self.note(sole_file=files[0] if is_sole else 0)
        if self.shape.time in (rules.key or rules.content) and set(self.shape.series) <= set(
            rules.key or rules.content
        ):
            is_late = self._opened_frontier().pass_over(rows)
            if is_late is None:
                return rows.slice(0, 0)
            rows = rows.filter(is_late)
        # With no key, each line of one file is a row of its own.
        is_plain = is_sole and not rules.key and self._readings[files[0]] is not ReadKind.EXCERPT
        return rows.slice(0, 0) if is_plain else rows

    def _opened_frontier(self) -> Frontier:
        if self._frontier is None:
            self._frontier = Frontier(self._entries, self.shape, lambda: self.rows.read(Scope()))
        return self._frontier

    def _meet_each_other(self, rows: pa.Table, rules: Rules) -> bool:
        if rules.key:
            return has_repeats(rows, rules.key)
        return len(pc.unique(rows[FILE])) > 1 and has_repeats(rows, rules.content)

    def _settle(
        self, kept: pa.Table, rows: pa.Table, vanished: pa.Table, rules: Rules, change: int
    ) -> Increment:
        triaged = triage(kept, rows, vanished, rules)
        added, copies = triaged.new, [self._copies_among(triaged.repeats, triaged.originals)]
        revised, uncopied = rows.slice(0, 0), self.copies.nothing()
        rivals = pa.concat_tables([triaged.kept_rivals, triaged.arriving_rivals]).combine_chunks()
        if rivals.num_rows:
            known = self.copies.find(rivals.select(rules.key or rules.content))
            ours, theirs, time = triaged.kept_rivals, triaged.arriving_rivals, self.shape.time
            files = pc.unique(theirs[FILE]).to_pylist()
            answered = {file: self._answers.about(ours, file, rows, rules.marks, time) for file in files}
            meeting = Meeting(ours, known, theirs, vanished[ID].to_pylist(), rules, answered)
            settled = meeting.settle(change)
            is_old = pc.is_in(settled.rows[ID], kept[ID])
            added = pa.concat_tables([added, settled.rows.filter(pc.invert(is_old))]).sort_by(ID)
            revised = settled.rows.filter(is_old)
            copies.append(settled.copies)
            gone = pa.array([*vanished[ID].to_pylist(), *settled.hidden], pa.int64())
            uncopied = with_values(known.filter(pc.is_in(known[ID], gone)), {CHANGE: change, GONE: True})
            if settled.outdated.num_rows:
                self.outdated.append(settled.outdated)
            self.disputes += settled.disputes
            self.note(clashes=self._summary["clashes"] + settled.clashes)

        self._answers.note_repeats(triaged.repeats, triaged.originals)
        copied = pa.concat_tables(copies)
        first_id = self._numbers.ids(copied.num_rows)
        copied = with_values(copied, {ID: pa.arange(first_id, first_id + copied.num_rows)})
        self.copies.append(copied, uncopied, self._ranged())
        self.rows.append(added, revised, self._ranged())
        standing = revised.filter(pc.invert(revised[GONE]))
        return Increment(kept.filter(pc.is_in(kept[ID], revised[ID])), pa.concat_tables([standing, added]))

    def _copies_among(self, rows: pa.Table, originals: pa.Table) -> pa.Table:
        """The copies to keep of rows that repeat these originals: those that another file holds as well."""
        lasting = [
            file for file, reading in self._readings.items() if file > 0 and reading is not ReadKind.EXCERPT
        ]
        is_kept = pc.and_(
            pc.is_in(rows[FILE], pa.array(lasting, pa.int64())), pc.not_equal(rows[FILE], originals[FILE])
        )
        return with_values(rows, {COPY_OF: originals[ID], SEEN: rows[CHANGE]}).filter(is_kept)

    def _rules(self) -> Rules:
        names, identity = self.columns.names, self._identity
        also = filter(None, (match_column(name, names) for name in identity.also))
        implied = self._answers.implied_key(self.columns) if identity.infers_key else []
        own = self.shape.key or implied
        key = list(dict.fromkeys([*own, *also] if self.shape.key else own))
        if not own or self._summary.get("wrong_key") == key:
            key = []
        content = [
            name for name in names if not self.shape.key or name not in identity.ignored or name in key
        ]
        marks = self._answers.marks(self.columns, self.shape, key)
        if self._summary.get("has_channels") == key:
            marks = replace(marks, version=None)
        return Rules(
            key, content, self._readings, self.shape.time in key and not identity.names_series, marks
        )

    def _note_wrong_key(self, rows: pa.Table) -> None:
        """Where most rows share their key with others, it says nothing of which row corrects which."""
        key, clashes = self._rules().key, self._summary["clashes"]
        if key and clashes >= max(_MANY_CLASHES, self._summary["rows"] // 4):
            self.note(wrong_key=key, clashes=0)

    def _ranged(self) -> list[str]:
        timed = [self.shape.time] if self.shape.time else []
        names = [*timed, *(self.shape.key or self.columns.names), *self._rules().marks.ids]
        return list(dict.fromkeys(names))[:_RANGED_COLUMNS]

    def _adopt(self, data: pa.Table, shape: Shape) -> None:
        columns = self.columns
        if data.schema != columns:
            columns = holding_lists(widened(columns, data.schema), data)
        if columns.types[: len(self.columns)] != self.columns.types:
            columns = self.rows.holding_lists(columns)
            if not agree(self.columns, columns):  # No reread has yet accounted for what does not fit.
                self.note(is_lenient=False)
        shape = shape.follow(
            {
                name: match_column(name, columns.names) or name
                for name in (*shape.key, *shape.series, *filter(None, [shape.time]))
            }
        )
        is_unnoted = not self._summary.get("holds_lists") and any(map(pa.types.is_nested, columns.types))
        if is_unnoted:
            self.note(holds_lists=True)
        if is_unnoted or (columns, shape) != (self.columns, self.shape):
            if (shape.time, shape.series) != (self.shape.time, self.shape.series):
                self._frontier = None
            self.columns, self.shape, self._schema = columns, shape, pa.schema([*columns, *BOOKKEEPING])
            self._entries[COLUMNS] = [b64encode(columns.serialize()).decode(), shape.to_json()]

    def _copies_schema(self) -> pa.Schema:
        return pa.schema([*self._schema, (COPY_OF, pa.int64()), (SEEN, pa.int64())])
