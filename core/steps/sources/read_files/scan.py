"""Goes through a step's files, and gives what is new in them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from core.connections.files.listing import File, find_relatives
from core.connections.files.storage import Storage, escaped
from core.engine.context import StepRun
from core.engine.reports import Trigger
from core.errors import PipedeckError, explain
from core.formats.reader import Document, open_document
from core.formats.settings import ReaderSettings
from core.formats.text.known_headings import KnownHeadings
from core.history.provenance import Provenance, ReadKind, new_answer, new_file
from core.progress.files import FilePosition, FileProgress
from core.steps.sources.read_files.additions import FileVisit, Piece

_WATCHED_SECONDS = 2


class Scan:
    def __init__(
        self, storage: Storage, files: Sequence[File], settings: ReaderSettings, run: StepRun
    ) -> None:
        self._storage, self._settings, self._run = storage, settings, run
        self.files = {file.path: file for file in files}
        self.failures: dict[str, PipedeckError] = {}
        """By path. One file that cannot be read must not hold up the others, so the run fails at its end."""
        self._headings = KnownHeadings(settings)
        self._zone = run.zone.key
        self._is_scheduled = run.assignment.trigger == Trigger.SCHEDULE
        self._tell = run.log.info if self._is_scheduled else run.log.warn
        """Someone who starts a run expects all rows from it."""
        self._listed = run.now().timestamp()
        self._followed: set[str] = set()
        self.numbers: dict[str, int] = {}
        """For a window: the number in the history of each file that is known, by its path."""

    def place(self, path: str) -> str:
        return self._storage.prefix + escaped(path)

    @contextmanager
    def open(self, file: File) -> Iterator[Document]:
        with (
            self._storage.open(file.path, file.item.size) as stream,
            open_document(stream, self.place(file.path), self._settings, zone=self._zone) as document,
        ):
            yield document

    def pieces(self, files: Sequence[File], progress: FileProgress) -> Iterator[Piece]:
        for path, entry in progress.missing().items():
            if entry.gone_at is None:
                yield from self._follow(path, entry, progress)
        for done, file in enumerate(files):
            self._run.check_stop()
            self._run.log.progress(self.place(file.path), done, len(files))
            with self._sparing_others(file):
                yield from self._read(file, progress)

    def delivered_pieces(self, progress: FileProgress) -> Iterator[Piece]:
        """Fill the history with what was read before there was one."""
        for file in self.files.values():
            self._run.check_stop()
            # A file that cannot be read is reported when its turn comes.
            with suppress(PipedeckError, OSError), self.open(file) as document:
                known = progress.confirm(progress.get(file.path), document.file)
                known = known or progress.recognise(file, document.file)
                if known and not known.file:
                    provenance = Provenance(new_file(), ReadKind.NEW_FILE)
                    yield from self._visit(file, document, provenance).delivered(known)

    def pieces_behind(self, progress: FileProgress) -> Iterator[Piece]:
        """What was read of each file that still has it."""
        for file in self.files.values():
            self._run.check_stop()
            with self._sparing_others(file), self.open(file) as document:
                known = progress.confirm(progress.get(file.path), document.file)
                if known and known.file:
                    visit = self._visit(file, document, self._provenance(file, known, progress))
                    yield from visit.again(known)

    @contextmanager
    def _sparing_others(self, file: File) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            pass  # Renamed since it was listed; the next run finds it.
        except (PipedeckError, PermissionError) as error:
            if (failure := explain(error)).cause:
                raise
            self.failures[file.path] = failure

    def _read(self, file: File, progress: FileProgress) -> Iterator[Piece]:
        with self.open(file) as document:
            own = progress.get(file.path)
            known = progress.confirm(own, document.file)
            if own and own.has_rows and not known:
                if self._visit(file, document, Provenance(own.file, ReadKind.AGAIN)).is_half_uploaded(own):
                    self._tell(f"{self.place(file.path)} is half uploaded, and waits for its end")
                    return
                self._run.log.info(f"{self.place(file.path)} was replaced or changed")
                yield from self._follow(file.path, own, progress)
            yield from self._additions(
                file, document, known or progress.recognise(file, document.file), progress
            )

    def _additions(
        self, file: File, document: Document, known: FilePosition | None, progress: FileProgress
    ) -> Iterator[Piece]:
        self._run.log.count("files_read")
        own = progress.get(file.path)
        visit = self._visit(
            file, document, self._provenance(file, known, progress), bool(own and own.has_rows)
        )
        for piece in visit.additions(known):
            if file.path in self.failures:
                return
            if piece.waits:
                self._tell(f"the last line of {self.place(file.path)} waits for its end")
            yield piece

    def _visit(
        self, file: File, document: Document, provenance: Provenance, had_rows: bool = False
    ) -> FileVisit:
        age = self._run.now().timestamp() - file.item.modified
        grows = partial(self._grows, file)
        return FileVisit(file, document, provenance, age, self._is_scheduled, had_rows, grows, self._headings)

    def _grows(self, file: File) -> bool:
        """All files are watched in the same moments, so a run waits once however many there are."""
        if abs(self._listed - file.item.modified) < _WATCHED_SECONDS:
            until = min(file.item.modified, self._listed) + _WATCHED_SECONDS
            self._run.wait(until - self._run.now().timestamp())
        elif self._storage.is_remote:
            return False
        item = self._storage.item(file.path)
        return item is not None and item.size != file.item.size

    def _provenance(self, file: File, known: FilePosition | None, progress: FileProgress) -> Provenance:
        if self._run.window:
            number = self.numbers.get(file.path)
            return Provenance(number, ReadKind.EXCERPT) if number else new_answer()
        former = known or progress.get(file.path)
        number = progress.number(file.path, former)
        if former is None or number != former.file or (former.stamp and not former.has_rows):
            return Provenance(number, ReadKind.NEW_FILE)
        span = (former.first, former.last) if former.first and former.last else None
        return Provenance(number, ReadKind.AGAIN, span=span, path=escaped(file.path))

    def _follow(self, path: str, entry: FilePosition, progress: FileProgress) -> Iterator[Piece]:
        """A file that was set aside under a name outside the pattern may hold rows that were never read."""
        if not entry.lines:
            return
        relatives = [f for f in find_relatives(self._storage, path, entry.parts) if f.path not in self.files]
        unreadable: list[str] = []
        for relative in relatives:
            try:
                with self.open(relative) as document:
                    if not (known := progress.confirm(entry, document.file)):
                        continue
                    self._run.log.info(f"{self.place(path)} has become {relative.item.name}")
                    yield from self._set_aside(relative, document, known, progress)
                for later in _rotated_after(relative, relatives):
                    with self.open(later) as document:
                        yield from self._set_aside(
                            later, document, progress.recognise(later, document.file), progress
                        )
                return
            except (PipedeckError, OSError) as error:
                if explain(error).cause:
                    raise
                unreadable.append(f"{relative.item.name}: {explain(error).message}")
        if unreadable:
            self._run.problems.report(
                "unread rows",
                f"{self.place(path)} was set aside, and a file that may have its last rows cannot be read. "
                f"{unreadable[0]}",
                "Copy its rows to a file that `path` matches, or dismiss this.",
            )

    def _set_aside(
        self, file: File, document: Document, known: FilePosition | None, progress: FileProgress
    ) -> Iterator[Piece]:
        if file.path not in self._followed:
            self._followed.add(file.path)
            yield from self._additions(file, document, known, progress)


def _rotated_after(file: File, relatives: Sequence[File]) -> list[File]:
    """The files that were set aside later under names of the same form, as log.csv.1 is after log.csv.2."""
    forms = {each.path: re.sub(r"\d+|\.gz$", "", each.item.name) for each in relatives}
    alike = (each for each in relatives if each is not file and forms[each.path] == forms[file.path])
    later = (each for each in alike if each.item.modified >= file.item.modified)
    return sorted(later, key=lambda each: each.item.modified)
