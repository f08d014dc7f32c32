"""The source that turns files and folders into items."""

import glob
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import takewhile
from pathlib import Path
from typing import Any

from pydantic import Field

from core.datasets.blocks.manifest import read_json
from core.datasets.items import Item, digest_of, files_under
from core.durations import Duration
from core.engine.context import StepRun
from core.engine.state import Kind
from core.engine.step import Source
from core.engine.table import Table
from core.errors import PipedeckError, explain
from core.steps.items.item_rows import item_table, origin_of
from core.steps.sources.files.listing import UNFINISHED

LONGEST_WAIT = timedelta(seconds=5)
"""A run waits this long for files to settle. With a longer `settle`, they are left for a later run."""
_TABLE_ITEMS = 200


@dataclass(frozen=True)
class _Sighting:
    """What the file system says of an item, without reading it."""

    name: str
    path: Path
    sidecar: Path | None
    signature: str
    written_at: float


class ListFiles(Source):
    """Make an item of each new or changed file, or folder, once nothing is writing to it.

    The item's name is its path from the first wildcard on. The files themselves are never changed.
    """

    path: str = Field(description="A folder, or a pattern such as incoming/*/*.wav or incoming/**/*.wav.")
    settle: Duration = Field(timedelta(seconds=2), description="How long an item must have stayed unchanged.")
    sidecar: str | None = Field(
        None,
        pattern=r"^\.[^/]+$",
        description="The ending, such as .json, of a JSON file beside each item that holds its metadata. "
        "The item waits for it.",
    )

    @property
    def address(self) -> str:
        return self.path

    def read(self, run: StepRun) -> Iterator[Table]:
        known = run.state(Kind.FILE)
        paths = self._matches(run)
        for name in known.keys() - paths.keys():
            del known[name]
        sighted = filter(None, (self._sight(name, path, run) for name, path in paths.items()))
        stirred = [each for each in sighted if run.whole or known.get(each.name, [""])[0] != each.signature]
        ready = self._settled(stirred, run)
        for start in range(0, max(len(ready), 1), _TABLE_ITEMS):
            run.check_stop()
            items = filter(None, (self._take(each, run) for each in ready[start : start + _TABLE_ITEMS]))
            yield item_table([(item, origin_of(item, run)) for item in items])
        for note in ("still_growing", "waiting_for_sidecar"):
            if count := run.notes.get(note):
                run.log(f"{count:,} {note.replace('_', ' ')}, left for a later run")

    def retry(self, rejects: Table, run: StepRun) -> Iterator[Table]:
        """What was rejected is not remembered, so the listing finds it again."""
        return iter(())

    def _matches(self, run: StepRun) -> dict[str, Path]:
        if "://" in self.path:
            raise PipedeckError(f"list_files cannot reach {self.path}.", "Mount it, or copy the files here.")
        whole, parts = run.path(self.path), Path(self.path).parts
        if whole.is_file():
            return {whole.name: whole}
        fixed = parts if whole.is_dir() else tuple(takewhile(lambda part: glob.escape(part) == part, parts))
        base, pattern = run.path(str(Path(*fixed))), "/".join(parts[len(fixed) :]) or "*"
        if not base.is_dir():
            raise PipedeckError(
                f"There is no folder {base}.", "Check the path, and that its disk is mounted."
            )
        os.scandir(base).close()  # glob would pass over a folder that may not be read.
        passed_over = (*UNFINISHED, *filter(None, [self.sidecar]))
        names = glob.glob(pattern, root_dir=base, recursive=True)  # noqa: PTH207  Path.glob finds hidden files.
        found = {name: base / name for name in sorted(names) if not name.endswith(passed_over)}
        # A pattern that reaches any depth would give each file twice: alone, and in its folder.
        wanted = Path.is_dir if self.path.endswith("*/") else Path.is_file if "**" in pattern else None
        return {name: path for name, path in found.items() if wanted is None or wanted(path)}

    def _sight(self, name: str, path: Path, run: StepRun) -> _Sighting | None:
        sidecar = self._sidecar_of(path)
        if self.sidecar and not sidecar:
            run.count("waiting_for_sidecar")
            return None
        try:
            files = [path / each for each in files_under(path)] if path.is_dir() else [path] * path.is_file()
            stats = {str(file): file.stat() for file in [*files, *filter(None, [sidecar])]}
        except FileNotFoundError:
            return None  # Renamed since it was listed.
        # An editor's backup stays for good, so it must not hold its folder back.
        if any(file.suffix in UNFINISHED for file in files):
            run.count("still_growing")
            return None
        marks = [(file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in stats.items()]
        # A device with a wrong clock can date a file in the future, but not the moment that it arrived.
        times = [min(stat.st_mtime, stat.st_ctime) for stat in stats.values()]
        return _Sighting(name, path, sidecar, digest_of(marks), max(times)) if files else None

    def _sidecar_of(self, path: Path) -> Path | None:
        if self.sidecar is None:
            return None
        places = (path.with_name(stem + self.sidecar) for stem in (path.name, path.stem))
        return next((place for place in places if place.is_file()), None)

    def _settled(self, sightings: list[_Sighting], run: StepRun) -> list[_Sighting]:
        quiet_since = time.time() - self.settle.total_seconds()
        young = {each.name: each for each in sightings if each.written_at > quiet_since}
        if young and self.settle <= LONGEST_WAIT:
            newest = min(max(each.written_at for each in young.values()), time.time())
            run.wait(newest - quiet_since)
            young = {name: each for name, each in young.items() if self._sight(name, each.path, run) != each}
        if young:
            run.count("still_growing", len(young))
        return [each for each in sightings if each.name not in young]

    def _take(self, sighting: _Sighting, run: StepRun) -> Item | None:
        """The item, unless it cannot be read or only its dates have changed."""
        try:
            item = Item.at(sighting.name, sighting.path, _metadata(sighting.sidecar))
        except (OSError, PipedeckError) as error:
            name, path, reason = map(_printable, (sighting.name, str(sighting.path), explain(error).message))
            run.reject(
                item_table([(Item(name, Path(path), ()), run.origin(path))]), reason, retry_next_run=True
            )
            return None
        known, content = run.state(Kind.FILE), digest_of(item.files, item.metadata)
        is_new = known.get(item.name, [""])[-1] != content
        known[item.name] = [sighting.signature, content]
        return item if is_new or run.whole else None


def _metadata(sidecar: Path | None) -> dict[str, Any]:
    values = read_json(sidecar, str(sidecar)) if sidecar else {}
    if not isinstance(values, dict):
        raise PipedeckError(f"{sidecar} does not hold a JSON object.")
    return values


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
