"""One item's way through a block: its invocations, its log, and the item that comes out."""

import errno
import os
import shlex
import shutil
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path, PurePosixPath

from core.datasets.blocks.invocation import Invocation
from core.datasets.blocks.log import ItemLog
from core.datasets.blocks.manifest import METADATA_FILE, BlockMode, read_update
from core.datasets.blocks.metadata import apply_updates
from core.datasets.blocks.processes import Processes
from core.datasets.blocks.results import Result, StepFolder
from core.datasets.copies import copy_file, place_files
from core.datasets.items import Item, ItemFile, files_under, whole_files
from core.errors import PipedeckError, explain
from core.secrets.scrubber import Scrubber
from core.system.privacy import FOLDER_MODE, private_folder, private_opener


@dataclass(frozen=True)
class Bench:
    """What all the jobs of one step share."""

    invocation: Invocation
    processes: Processes
    folder: StepFolder
    home: Path
    scratch: Path
    scrub: Scrubber
    echo: Callable[[str], None] | None = None
    """Also gets each line of the logs."""

    @property
    def fingerprint(self) -> str:
        return self.invocation.version.fingerprint


class ItemJob:
    def __init__(self, bench: Bench, item: Item) -> None:
        self.item = item
        self._bench = bench
        self._by_file = bench.invocation.block.mode == BlockMode.FILE
        self.parts = len(item.files) if self._by_file else 1
        """The number of invocations."""
        self._id = uuid.uuid4().hex
        self._out = bench.folder.outputs / self._id
        self._log = bench.folder.log_of(item.name)
        self._errors: dict[int, str] = {}
        self._printed: dict[int, Sequence[str]] = {}
        self._log.unlink(missing_ok=True)

    def invoke(self, part: int) -> None:
        """Run one invocation. Those of one item may run at once."""
        prefix = f"{self.item.files[part].name}: " if self.parts > 1 else ""
        with open(self._log, "a", 1, "utf-8", "replace", opener=private_opener) as file:

            def write(line: str) -> None:
                file.write(f"{prefix}{line}\n")
                if self._bench.echo:
                    self._bench.echo(prefix + line)

            log = ItemLog(write, self._bench.scrub)
            failure = self._attempt(part, log)
            log.close()
            self._printed[part] = log.latest
            if failure:
                log.note(f"The block {failure}")
                self._errors[part] = f"{prefix}the block {log.explained(failure)}"

    def _attempt(self, part: int, log: ItemLog) -> str | None:
        out, stage = self._out_of(part), f"{self._bench.scratch}/{self._id}.{part}"
        try:
            out.mkdir(FOLDER_MODE)
            command = self._bench.invocation.command(self._input(part, stage), out, self.item.metadata)
            log.note(f"$ {shlex.join(command)}")
            failure = self._bench.processes.run(command, log.add) or _keep_linked(out)
        except OSError as error:
            failure = f"could not start: {_item_problem(error)}"
        shutil.rmtree(stage, ignore_errors=True)
        return failure

    def result(self, now: datetime) -> Result:
        """Gather what the invocations wrote, once all of them have ended."""
        result = Result(self._bench.fingerprint, self.item, made_at=now.timestamp())
        if self._errors:
            return replace(result, error=self._errors[min(self._errors)])
        try:
            metadata, wrote_metadata = self._take_metadata()
            output = self._output(whole_files(self._out, self._take_files()), metadata, wrote_metadata)
            size = self._log.stat().st_size
        except (OSError, PipedeckError) as error:
            return replace(result, error=self._bench.scrub(_item_problem(error)))
        if output.folder == self._out:
            size += sum(file.size for file in output.files)
        return replace(result, output=output, wrote_metadata=wrote_metadata, size=size)

    def _output(self, files: tuple[ItemFile, ...], metadata: dict[str, str], wrote_metadata: bool) -> Item:
        keep_input = self._bench.invocation.keep_input
        if keep_input is None:
            keep_input = wrote_metadata and not files
        if keep_input and not files:
            return replace(self.item, metadata=metadata)
        if keep_input:
            made = {file.name for file in files}
            added = [file for file in self.item.files if file.name not in made]
            place_files(self.item, added, str(self._out), self._bench.home)
            files = tuple(sorted([*files, *added]))
        return Item(self.item.name, self._out, files, metadata)

    def _out_of(self, part: int) -> Path:
        return self._out if self.parts == 1 else self._out.with_suffix(f".{part}")

    def _input(self, part: int, stage: str) -> str:
        """A copy, since a script may change or move its input. It may also read a meaning in its path and date."""
        item = self.item
        folder = f"{stage}/{as_path(item.name)}"
        files = [item.files[part]] if self._by_file else item.files
        for file in files:
            source = item.path_of(file)
            copy = (
                f"{stage}/{as_path(item.path_in_dataset(file))}" if self._by_file else f"{folder}/{file.name}"
            )
            os.makedirs(copy.rpartition("/")[0], FOLDER_MODE, exist_ok=True)  # noqa: PTH103
            copy_file(source, copy)
            status = os.stat(source)  # noqa: PTH116
            os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
        return copy if self._by_file else folder

    def _take_metadata(self) -> tuple[dict[str, str], bool]:
        paths = {part: self._out_of(part) / METADATA_FILE for part in range(self.parts)}
        updates = []
        for part, path in paths.items():
            if path.exists():
                updates.append((read_update(path), self._printed[part]))
                path.unlink()
        if not updates:
            return self.item.metadata, False
        return apply_updates(
            self.item.metadata, updates, self._bench.invocation.block.name, self._bench.scrub.exactly
        ), True

    def _take_files(self) -> list[str]:
        """Bring all output into one folder. If names clash, each input file's goes under its own name."""
        made = [files_under(self._out_of(part)) for part in range(self.parts)]
        if self.parts == 1:
            return made[0]
        clash = len({name for names in made for name in names}) < sum(map(len, made))
        gathered = []
        for part, names in enumerate(made):
            for name in names:
                gathered.append(str(PurePosixPath(self.item.files[part].name if clash else "", name)))
                private_folder((self._out / gathered[-1]).parent)
                (self._out_of(part) / name).rename(self._out / gathered[-1])
        return sorted(gathered)


def as_path(name: str) -> str:
    """An item's name is any text, and must not lead out of a folder."""
    return "/".join(part for part in name.split("/") if part.strip(".")) or "item"


def _keep_linked(out: Path) -> str | None:
    """A script may link to its input, which is about to be removed."""
    try:
        _copy_links(out)
    except OSError as error:
        return f"left output that cannot be read: {_item_problem(error)}"
    return None


def _copy_links(out: Path) -> None:
    names = files_under(out)
    parts = {str(part) for name in names for part in (name, *PurePosixPath(name).parents)}
    if not (links := sorted(part for part in parts if os.path.islink(f"{out}/{part}"))):  # noqa: PTH114
        return
    sources = {name: os.path.realpath(out / name) for name in names}
    for link in links:  # Outermost first, after which those within it are out of reach.
        (out / link).unlink(missing_ok=True)
    for name, source in sources.items():
        if not (out / name).exists():
            private_folder((out / name).parent)
            copy_file(source, out / name)


def _item_problem(error: OSError | PipedeckError) -> str:
    """A full disk is not the item's fault, so it ends the run."""
    if isinstance(error, OSError):
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise error
        if not error.filename:
            return str(error)
    return explain(error).message
