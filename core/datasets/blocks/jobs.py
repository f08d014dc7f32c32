"""One item's way through a block: its invocations, its log, and the item that comes out."""

import errno
import shlex
import shutil
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from core.datasets.blocks.invocation import Invocation
from core.datasets.blocks.manifest import METADATA_FILE, Mode, read_update
from core.datasets.blocks.processes import Processes
from core.datasets.blocks.results import Result, StepFolder
from core.datasets.items import Item, as_metadata, describe_files, files_under, is_kept, place
from core.errors import PipedeckError, explain
from core.privacy import make_private, private_file, private_folder

LONGEST_LOG = 1_000_000
"""Characters kept of one invocation's output, besides its last lines."""


@dataclass(frozen=True)
class Bench:
    """What all the jobs of one step share."""

    invocation: Invocation
    fingerprint: str
    processes: Processes
    folder: StepFolder
    home: Path
    scratch: Path
    scrub: Callable[[str], str]
    keep_input: bool | None


class Job:
    def __init__(self, bench: Bench, item: Item) -> None:
        self.item = item
        self._bench = bench
        self._by_file = bench.invocation.block.mode == Mode.FILE
        self.parts = len(item.files) if self._by_file else min(len(item.files), 1)
        """The number of invocations."""
        self._id = uuid.uuid4().hex
        self._out = bench.folder.outputs / self._id
        self._staged = bench.scratch / self._id
        self._copies = is_kept(item.folder, bench.home) or not (self._by_file or _fills_its_folder(item))
        """A script may change or move its input, which must not reach a dataset or an earlier step's output."""
        self._log = bench.folder.log_of(item.name)
        self._errors: dict[int, str] = {}
        self._log.unlink(missing_ok=True)

    def invoke(self, part: int) -> None:
        """Run one invocation. Those of one item may run at once."""
        out = self._out_of(part)
        prefix = f"{self.item.files[part].name}: " if self.parts > 1 else ""
        with private_file(self._log).open("a", buffering=1, encoding="utf-8", errors="replace") as file:
            log = _Log(lambda line: file.write(f"{prefix}{line}\n"), self._bench.scrub)
            try:
                private_folder(out)
                command = self._bench.invocation.command(self._input(part), out, self.item.metadata)
                log.note(f"$ {shlex.join(command)}")
                failure = self._bench.processes.run(command, log.add)
                if self._copies and not failure:
                    _copy_links(out)
            except OSError as error:
                failure = f"could not start: {_item_problem(error)}"
            log.close()
            with suppress(OSError):
                make_private(out)
            if failure:
                log.note(f"The block {failure}")
                self._errors[part] = f"{prefix}the block {failure}" + (f": {log.last}" if log.last else "")

    def result(self) -> Result:
        """Gather what the invocations wrote, once all of them have ended."""
        if self._copies:
            shutil.rmtree(self._staged, ignore_errors=True)
        result = Result(self._bench.fingerprint, self.item)
        if self._errors:
            return replace(result, error=self._errors[min(self._errors)])
        try:
            metadata, marked = self._take_metadata()
            files = describe_files(self._out, self._take_files())
        except (OSError, PipedeckError) as error:
            return replace(result, error=self._bench.scrub(_item_problem(error)))
        keep_input = marked and not files if self._bench.keep_input is None else self._bench.keep_input
        if keep_input and not files:
            return replace(result, output=replace(self.item, metadata=metadata), marked=marked)
        if keep_input:
            added = [file for file in self.item.files if file.name not in {made.name for made in files}]
            for file in added:
                place(self.item.folder / file.name, self._out / file.name, self._bench.home)
            files = tuple(sorted([*files, *added]))
        return replace(result, output=Item(self.item.name, self._out, files, metadata), marked=marked)

    def _out_of(self, part: int) -> Path:
        return self._out if self.parts == 1 else self._out.with_suffix(f".{part}")

    def _input(self, part: int) -> Path:
        item, folder = self.item, self.item.folder
        files = [item.files[part]] if self._by_file else item.files
        if self._copies:
            folder = self._staged / item.base_name
            for file in files:
                private_folder((folder / file.name).parent)
                shutil.copyfile(item.folder / file.name, private_file(folder / file.name))
        return folder / files[0].name if self._by_file else folder

    def _take_metadata(self) -> tuple[dict[str, str], bool]:
        metadata = self.item.metadata
        written = [
            path for part in range(self.parts) if (path := self._out_of(part) / METADATA_FILE).exists()
        ]
        for path in written:
            update = read_update(path)
            added = {key: self._bench.scrub(value) for key, value in as_metadata(update.metadata).items()}
            metadata = update.kept(metadata) | added
            path.unlink()
        return metadata, bool(written)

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


def _fills_its_folder(item: Item) -> bool:
    """Blocks name their output after the folder that they get, and must see only the selected files in it."""
    names = [file.name for file in item.files]
    return item.folder.name == item.base_name and item.folder.is_dir() and files_under(item.folder) == names


def _copy_links(out: Path) -> None:
    """A script may link to its input, which is about to be removed."""
    for link in (path for name in files_under(out) if (path := out / name).is_symlink()):
        target = link.resolve()
        link.unlink()
        shutil.copyfile(target, link)


def _item_problem(error: OSError | PipedeckError) -> str:
    """A full disk is not the item's fault, so it ends the run."""
    if isinstance(error, OSError):
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise error
        if not error.filename:
            return str(error)
    return explain(error).message


class _Log:
    def __init__(self, write: Callable[[str], object], scrub: Callable[[str], str]) -> None:
        self._write, self._scrub = write, scrub
        self._room = LONGEST_LOG
        self._tail: deque[str] = deque(maxlen=20)
        self.last = ""
        """The last line that says anything, which is usually why a script failed."""

    def note(self, line: str) -> None:
        self._write(self._scrub(line))

    def add(self, line: str) -> None:
        line = self._scrub(line)
        self.last = line.strip()[:300] or self.last
        self._room -= len(line) + 1
        if self._room >= 0:
            self._write(line)
        else:
            self._tail.append(line[:2000])

    def close(self) -> None:
        for line in ["[The output is cut short here.]", *self._tail] if self._tail else []:
            self._write(line)
