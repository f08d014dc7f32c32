"""The source that turns files and folders into items."""

import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field

from core.connections.files.listing import File, find_files, split_pattern
from core.connections.files.storage import Storage, escaped
from core.datasets.blocks.manifest import read_sidecar
from core.datasets.item_rows import item_table, source_table, with_origins
from core.datasets.items import Item, digest_of, files_under, in_batches
from core.datasets.listed import Listed
from core.datasets.waves import require_whole
from core.durations import Duration
from core.engine.context import Mode, StepRun
from core.engine.planning import Pending, Planned, Planning
from core.engine.state import Kind
from core.engine.step import Source, Stocked
from core.engine.supply import Stock
from core.engine.traits import Traits
from core.errors import PipedeckError, explain
from core.formats.clutter import UNFINISHED
from core.roles import Role
from core.tables.table import Table
from core.words import counted, listed
from store import removals

LONGEST_WAIT = timedelta(seconds=5)
"""A run waits this long for files to settle. With a longer `settle`, they are left for a later run."""
_LONGEST_WAIT_FOR_SIDECAR = timedelta(days=1)
_UNREADABLE, _NO_SIDECAR = "unreadable items", "no sidecar"
_NOTES = {
    "waiting_for_sidecar": "waiting for a sidecar",
    "still_growing": "still growing",
    "identical": "identical to earlier files",
}
_DISK = Storage()


class _ItemOnDisk(NamedTuple):
    """What the file system says of an item, without reading it."""

    name: str
    path: str
    folder: str
    files: list[str]
    sidecar: str | None
    signature: str

    def written_at(self) -> float:
        """A device with a wrong clock can date a file in the future, but not the moment that it arrived."""
        paths = [*(f"{self.folder}/{name}" for name in self.files), *filter(None, [self.sidecar])]
        try:
            return max(min(status.st_mtime, status.st_ctime) for status in map(_status, paths))
        except FileNotFoundError:
            return time.time()


class ListFiles(Source, Stocked, Planned):
    """Make an item of each new or changed file, or folder, once nothing is writing to it.

    The item's name is its path from the first wildcard on. The files themselves are never changed.

    - Paths are local, and wildcards ignore letter case. Hidden files, `Thumbs.db` and names that end in
      `.part`, `.tmp` and the like are passed over.
    - Links within a folder are followed, unless they lead back to a folder above. A broken link makes its
      item a reject.
    - So does a WAV file that is shorter than its header says, until it is whole. A header with a stream's
      placeholder for the length is believed.
    - If an item or its sidecar can no longer be read, its earlier version stays, as a problem.
    - A file that has waited a day for its sidecar is a problem too.
    - The run's log and `pipedeck plan` say how many items are ready, waiting for a sidecar or still growing.
    """

    path: str = Field(description="A folder, or a pattern such as incoming/*/*.wav or incoming/**/*.wav.")
    settle: Annotated[Duration, Role.TRANSPORT] = Field(
        timedelta(seconds=2), description="How long an item must have stayed unchanged."
    )
    sidecar: str | None = Field(
        None,
        pattern=r"^\.[^/]+$",
        description="The ending, such as .json, of a JSON file beside each item that holds its metadata. "
        "The item waits for it.",
    )

    @property
    def traits(self) -> Traits:
        return Traits(address=self.path, history=None)

    def read(self, run: StepRun) -> Iterator[Table]:
        known = run.state[Kind.FILE]
        found = self._matches(run.path("."))
        vanished = known.keys() - found.keys()
        for name in vanished:
            del known[name]
        is_needed = any(node.traits.in_workspace for node in run.assignment.nodes)
        listing = Listed(run.state[Kind.ITEM], found, vanished, is_needed)
        ready, folder_at = self._settled(self._stirred(found, run), run), cache(Path)
        unreadable: list[str] = []
        for batch in list(in_batches(ready)) or [[]]:
            taken, faults = _take_all(batch, folder_at, listing, run)
            unreadable += (name for name in faults if name in known)
            if (moves := listing.take_moves()) and not run.assignment.dry:
                with run.workspace.store.write() as db:
                    removals.follow(db, moves)
            yield source_table(taken, run)
        _report_unreadable(unreadable, run)
        self._report_waiting(found, run)
        if listing.copies:
            run.log.count("identical", listing.copies)
        counts = {"ready": listing.taken} | {words: run.log.notes.get(note) for note, words in _NOTES.items()}
        if any(counts.values()):
            run.log.info(", ".join(f"{count:,} {words}" for words, count in counts.items() if count))

    def stock(self, run: StepRun, renewed: Collection[int]) -> Stock | None:
        if run.assignment.window or run.assignment.replay:
            return None
        standing, former = Listed.items_in(run.state[Kind.ITEM])
        rows = with_origins(standing, run)
        return Stock([item_table(rows)], [*rows, *((item, None) for item in former)], may_have_forgotten=True)

    def plan(self, planning: Planning) -> Iterator[Pending]:
        known, notes = planning.state(Kind.FILE), list[str]()
        found = self._matches(planning.node.folder)
        sighted = filter(None, (self._sight(name, file, notes.append) for name, file in found.items()))
        stirred = [each for each in sighted if known.get(each.name, [""])[0] != each.signature]
        quiet_since = time.time() - (self.settle.total_seconds() if self.settle > LONGEST_WAIT else 0)
        settled = [each for each in stirred if each.written_at() <= quiet_since]
        notes += ["still_growing"] * (len(stirred) - len(settled))
        ready = [each.name for each in settled if _is_sound(each)]
        new = sum(name not in known for name in ready)
        yield Pending(new, "new files")
        yield Pending(len(ready) - new, "files that were written to")
        yield Pending(
            len(settled) - len(ready), "cut short, or with a sidecar that cannot be read", is_due=False
        )
        yield from (Pending(notes.count(note), words, is_due=False) for note, words in _NOTES.items())

    def _report_waiting(self, found: dict[str, File], run: StepRun) -> None:
        waiting = []
        if run.log.notes.get("waiting_for_sidecar"):
            unknown = (name for name in found if name not in run.state[Kind.FILE])
            waiting = [name for name in unknown if not self._sidecar_of(found[name].path)]
        if waiting and len(waiting) == len(found):
            run.log.warn(f"no file has a {self.sidecar} sidecar yet, so all are waiting")
        limit = (run.now() - _LONGEST_WAIT_FOR_SIDECAR).timestamp()
        if not (overdue := [name for name in waiting if _arrived_before(found[name].path, limit)]):
            run.problems.clear(_NO_SIDECAR)
            return
        run.problems.report(
            _NO_SIDECAR,
            f"no {self.sidecar} sidecar has come in over a day for {counted(len(overdue), 'file')}: "
            f"{escaped(listed(overdue, 3))}",
            "Add the sidecars, correct `sidecar`, or move those files away.",
            len(overdue),
        )

    def _stirred(self, found: dict[str, File], run: StepRun) -> list[_ItemOnDisk]:
        """Those that the file system says may have changed."""
        known, items = run.state[Kind.FILE], run.state[Kind.ITEM]
        sighted = filter(None, (self._sight(name, file, run.log.count) for name, file in found.items()))
        return [
            each
            for each in sighted
            if run.mode is Mode.ALL
            or each.name not in items
            or known.get(each.name, [""])[0] != each.signature
        ]

    def retry(self, rejects: Table, run: StepRun) -> Iterator[Table]:
        """What was rejected is not remembered, so the listing finds it again."""
        return iter(())

    def _matches(self, folder: Path) -> dict[str, File]:
        if "://" in self.path:
            raise PipedeckError(f"list_files cannot reach {self.path}.", "Mount it, or copy the files here.")
        written = Path(self.path).expanduser()
        start = written.anchor or str(folder)
        base, segments = split_pattern(_DISK, start, written.as_posix())
        # A pattern that reaches any depth would give each file twice: alone, and in its folder.
        only_folders = self.path.endswith("*/")
        files = find_files(_DISK, base, "/".join(segments), folders_too=only_folders or "**" not in segments)
        found = {
            file.path[len(base) :].lstrip("/") or file.item.name: file
            for file in files
            if (file.item.is_folder or not only_folders)
            and not (self.sidecar and file.path.lower().endswith(self.sidecar.lower()))
        }
        return {name: found[name] for name in sorted(found)}

    def _sight(self, name: str, file: File, count: Callable[[str], None]) -> _ItemOnDisk | None:
        sidecar = self._sidecar_of(file.path)
        if self.sidecar and not sidecar:
            count("waiting_for_sidecar")
            return None
        beside, stamp = (sidecar.path, sidecar.item.stamp) if sidecar else (None, "")
        if not file.item.is_folder:
            folder = file.path.rpartition("/")[0] or "/"
            return _ItemOnDisk(name, file.path, folder, [file.item.name], beside, file.item.stamp + stamp)
        try:
            files = files_under(Path(file.path))
        except FileNotFoundError:
            return None  # Renamed since it was listed.
        # An editor's backup stays for good, so it must not hold its folder back.
        if any(each.endswith(UNFINISHED) and not each.endswith("~") for each in files):
            count("still_growing")
            return None
        stamps = [(item := _DISK.item(f"{file.path}/{each}")) and item.stamp for each in files]
        signature = digest_of(files, stamps, stamp)
        return _ItemOnDisk(name, file.path, file.path, files, beside, signature) if files else None

    def _sidecar_of(self, path: str) -> File | None:
        if self.sidecar is None:
            return None
        stems = path, str(Path(path).with_suffix(""))
        endings = dict.fromkeys([self.sidecar, self.sidecar.lower(), self.sidecar.upper()])
        found = (_look(stem + ending) for ending in endings for stem in stems)
        return next((file for file in found if file and not file.item.is_folder), None)

    def _settled(self, sightings: list[_ItemOnDisk], run: StepRun) -> list[_ItemOnDisk]:
        quiet_since = time.time() - self.settle.total_seconds()
        times = {each.name: each.written_at() for each in sightings}
        young = [each for each in sightings if times[each.name] > quiet_since]
        if young and self.settle <= LONGEST_WAIT:
            run.wait(min(max(times.values()), time.time()) - quiet_since)
            young = [each for each in young if not self._is_unchanged(each, run)]
        if growing := {each.name for each in young}:
            run.log.count("still_growing", len(growing))
        return [each for each in sightings if each.name not in growing]

    def _is_unchanged(self, sighting: _ItemOnDisk, run: StepRun) -> bool:
        file = _look(sighting.path)
        return file is not None and self._sight(sighting.name, file, run.log.count) == sighting


def _status(path: str) -> os.stat_result:
    """Of a broken link itself, so that its item settles and is rejected."""
    return os.stat(path, follow_symlinks=os.access(path, os.F_OK))  # noqa: PTH116


def _arrived_before(path: str, limit: float) -> bool:
    """A copy may keep the date of its original, so that says nothing of when it came."""
    try:
        return _status(path).st_ctime < limit
    except FileNotFoundError:
        return False


def _look(path: str) -> File | None:
    item = _DISK.item(path)
    return File(path, item, {}) if item else None


def _is_sound(sighting: _ItemOnDisk) -> bool:
    try:
        for name in sighting.files:
            require_whole(f"{sighting.folder}/{name}")
        if sighting.sidecar:
            read_sidecar(sighting.sidecar)
    except (OSError, PipedeckError):
        return False
    return True


def _take_all(
    sightings: Sequence[_ItemOnDisk], folder_at: Callable[[str], Path], listing: Listed, run: StepRun
) -> tuple[list[Item], list[str]]:
    """The items to give, and the names of those that cannot be read.

    What was made of one of those stays, as it may be all that is left of it.
    """
    taken, unreadable, rejects, reasons = [], [], [], []
    for sighting in sightings:
        run.check_stop()
        try:
            metadata = read_sidecar(sighting.sidecar) if sighting.sidecar else {}
            item = Item.of(sighting.name, sighting.path, folder_at(sighting.folder), sighting.files, metadata)
        except (OSError, PipedeckError) as error:
            name, path, reason = map(escaped, (sighting.name, sighting.path, explain(error).message))
            rejects.append((Item(name, Path(path), ()), run.origins.number(path)))
            reasons.append(reason)
            unreadable.append(sighting.name)
            continue
        known, content = run.state[Kind.FILE], digest_of(item.files, item.metadata)
        is_new = known.get(item.name, [""])[-1] != content
        known[item.name] = [sighting.signature, content]
        listing.note(item, is_new)
        if is_new or run.mode is Mode.ALL:
            taken.append(item)
    run.rejects.add(item_table(rejects), reasons, retry_next_run=True)
    return taken, unreadable


def _report_unreadable(names: list[str], run: StepRun) -> None:
    if not names:
        run.problems.clear(_UNREADABLE)
        return
    run.problems.report(
        _UNREADABLE,
        f"what was made earlier of {counted(len(names), 'item')} stays, though the files cannot be read now: "
        f"{listed(names, 3)}",
        "`pipedeck rejects show NAME` says why. Mend the files, or move them away. "
        "`pipedeck project remove PROJECT ITEM` takes out what was made of one that was never whole.",
        len(names),
    )
