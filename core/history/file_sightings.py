"""Looks up in the history what some files gave before, now that they have been read again."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.history import edited_files
from core.history.columns import FILE, ID
from core.history.edited_files import Comparison, FileStart, still_in_file
from core.history.meeting import Rules
from core.history.provenance import Provenance, ReadKind
from core.history.row_log import RowLog
from core.history.scope import LATEST, Scope, Spans
from core.tables.table import Shape


class FileEdition(NamedTuple):
    file: int
    start: FileStart
    """As it was before this reading."""
    own: pa.Table
    """The sightings that the file held."""
    found: Comparison
    displaced: pa.Table
    """The sightings that it had dropped, and to whose keys new settings have moved its lines."""


class FileSightings:
    def __init__(
        self,
        rows: RowLog,
        copies: RowLog,
        entries: MutableMapping[str, Any],
        rules: Rules,
        shape: Shape,
        contents: Mapping[Provenance, pa.Table],
    ) -> None:
        """`contents` has all that each file holds now."""
        self._logs, self._nothing, self._entries = (rows, copies), rows.nothing(), entries
        self._rules, self._shape, self._contents = rules, shape, contents
        self._known, self._rolled = self._load()
        self._retried = self._known.filter(pc.less(self._known[FILE], 0))

    def compare(self, provenance: Provenance, has_new_settings: bool) -> FileEdition:
        file, content, rules, time = (
            provenance.file,
            self._contents[provenance],
            self._rules,
            self._shape.time,
        )
        start, is_same_file = self._start_of(file), provenance.reading is ReadKind.COMPLETED
        own = still_in_file(self._known, file, start, time)
        found = edited_files.compare(
            own,
            content,
            rules,
            time,
            is_same_file=is_same_file,
            has_rolled=file in self._rolled,
            is_rolling=start.is_rolling,
        )
        displaced = self._nothing
        if rules.key and start.as_of_id:
            # A reread mends what an earlier version took for a clash. Its new lines are no later export.
            mends_clashes = is_same_file and not has_new_settings
            lines = edited_files.still_clashing(own, content, rules) if mends_clashes else found.arrivals
            dropped = self._dropped_by(file, own, lines.select(rules.key))
            corrected = edited_files.corrected_on_return(dropped, content, rules, self._shape)
            found = replace(found, vanished=pa.concat_tables([found.vanished, corrected]))
            if has_new_settings:
                displaced = corrected
            elif dropped.num_rows and found.from_id is not None:
                found = self._reaching_back(file, found, pc.min(dropped[ID]).as_py(), content)
        return FileEdition(file, start, own, found, displaced)

    def note_start(self, edition: FileEdition, next_id: int) -> None:
        found = edition.found
        from_id = next_id if found.from_id is None else found.from_id
        is_rolling = edition.start.is_rolling or found.has_rolled
        start = FileStart(from_id, found.from_time, next_id, is_rolling, found.last_time)
        self._entries[f"file {edition.file}"] = list(start)

    def retried_and_deleted(self, edition: FileEdition, content: pa.Table) -> pa.Table:
        # A retried line that an earlier reading found has had a sighting of its file since.
        unseen = self._retried.filter(pc.greater_equal(self._retried[ID], edition.start.as_of_id))
        return edited_files.retried_and_deleted(
            unseen, edition.own, content, edition.found, self._rules, self._shape.time
        )

    def _load(self) -> tuple[pa.Table, set[int]]:
        """Also gives the files whose long past is left out."""
        files, time, scope, rolled = self._contents, self._shape.time, Scope(), set[int]()
        if time and all(each.span for each in files):
            scope = Spans(time, [(each.span[0], LATEST) for each in files if each.span])
        wanted = [each.file for each in files]
        sightings: Iterable[pa.Table] = self._from_files(
            wanted, scope, min(self._start_of(f).id for f in wanted)
        )
        if time and time in (self._rules.key or self._rules.content):
            contents = {each.file: rows for each, rows in files.items() if each.reading is ReadKind.AGAIN}
            sightings, rolled = edited_files.without_long_past(sightings, contents, self._start_of, time)
        return pa.concat_tables([self._nothing, *sightings]), rolled

    def _dropped_by(self, file: int, own: pa.Table, keys: pa.Table) -> pa.Table:
        """The sightings with these keys that the file gave, and no longer held when it had only `own`."""
        if not keys.num_rows:
            return self._nothing
        rows = pa.concat_tables(log.find(keys).select(self._nothing.column_names) for log in self._logs)
        return rows.filter(pc.and_not(pc.equal(rows[FILE], file), pc.is_in(rows[ID], own[ID])))

    def _reaching_back(self, file: int, found: Comparison, from_id: int, content: pa.Table) -> Comparison:
        """Lines that have returned are the file's again, so that it can withdraw them, unless it skips later ones."""
        time, identities = self._shape.time, self._rules.identities
        if not time or found.from_time is None:
            return found
        held = identities(content)
        for rows in self._from_files([file], Spans(time, [(found.from_time, LATEST)]), from_id):
            rows = still_in_file(rows, file, FileStart(from_id), time)
            rows = rows.filter(pc.invert(pc.is_in(rows[ID], found.vanished[ID])))
            if pc.is_in(identities(rows), held).false_count:
                return found
        return replace(found, from_id=min(from_id, found.from_id or from_id))

    def _from_files(self, files: list[int], scope: Scope, from_id: int) -> Iterator[pa.Table]:
        found = (rows for log in self._logs for rows in log.from_files(files, scope, from_id))
        return (rows.select(self._nothing.column_names) for rows in found)

    def _start_of(self, file: int) -> FileStart:
        return FileStart(*self._entries.get(f"file {file}", ()))
