"""Goes through a step's files, and gives what is new in them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from core.connections.files.listing import File, find_relatives
from core.connections.files.storage import Storage, escaped
from core.engine.context import StepRun
from core.errors import PipedeckError, explain
from core.formats.reader import Document, open_document
from core.formats.settings import ReaderSettings
from core.formats.text.heading import Heading
from core.progress.files import FilePosition, FileProgress
from core.steps.sources.read_files.additions import Piece, read_additions


class Scan:
    def __init__(
        self, storage: Storage, files: Sequence[File], settings: ReaderSettings, run: StepRun
    ) -> None:
        self._storage, self._settings, self._run = storage, settings, run
        self.files = {file.path: file for file in files}
        self.failures: dict[str, PipedeckError] = {}
        """By path. One file that cannot be read must not hold up the others, so the run fails at its end."""
        self._heading: Heading | None = None
        self._zone = run.workspace.timezone.key
        self._followed: set[str] = set()

    def place(self, path: str) -> str:
        return self._storage.prefix + escaped(path)

    @contextmanager
    def open(self, file: File) -> Iterator[Document]:
        with (
            self._storage.open(file.path, file.item.size) as stream,
            open_document(stream, self.place(file.path), self._settings, zone=self._zone) as document,
        ):
            yield document

    def pieces(self, files: Sequence[File], ledger: FileProgress) -> Iterator[Piece]:
        for path, entry in ledger.missing().items():
            if entry.gone_at is None:
                yield from self._follow(path, entry, ledger)
        for done, file in enumerate(files):
            self._run.check_stop()
            self._run.log.progress(self.place(file.path), done, len(files))
            try:
                yield from self._read(file, ledger)
            except FileNotFoundError:
                continue  # Renamed since it was listed; the next run finds it.
            except (PipedeckError, PermissionError) as error:
                if (failure := explain(error)).cause:
                    raise
                self.failures[file.path] = failure

    def _read(self, file: File, ledger: FileProgress) -> Iterator[Piece]:
        with self.open(file) as document:
            own = ledger.get(file.path)
            known = ledger.confirm(own, document.file)
            if own and own.has_rows and not known:
                self._run.log.info(f"{self.place(file.path)} was replaced or changed")
                yield from self._follow(file.path, own, ledger)
            yield from self._additions(file, document, known or ledger.recognise(file, document.file))

    def _additions(self, file: File, document: Document, known: FilePosition | None) -> Iterator[Piece]:
        self._run.log.count("files_read")
        for piece in read_additions(file, document, known, self._heading, self._run.now().timestamp()):
            if file.path in self.failures:
                return
            if piece.waits:
                self._run.log.info(f"the last line of {self.place(file.path)} waits for its end")
            yield piece
        self._heading = document.heading or self._heading

    def _follow(self, path: str, entry: FilePosition, ledger: FileProgress) -> Iterator[Piece]:
        """A file that was set aside under a name outside the pattern may hold rows that were never read."""
        if not entry.lines:
            return
        relatives = [f for f in find_relatives(self._storage, path, entry.parts) if f.path not in self.files]
        for relative in relatives:
            try:
                with self.open(relative) as document:
                    if not (known := ledger.confirm(entry, document.file)):
                        continue
                    self._run.log.info(f"{self.place(path)} has become {relative.item.name}")
                    yield from self._set_aside(relative, document, known)
                for later in _rotated_after(relative, relatives):
                    with self.open(later) as document:
                        yield from self._set_aside(later, document, ledger.recognise(later, document.file))
                return
            except (PipedeckError, OSError) as error:
                if explain(error).cause:
                    raise
                self._run.log.warn(f"could not look into {relative.item.name}: {explain(error).message}")

    def _set_aside(self, file: File, document: Document, known: FilePosition | None) -> Iterator[Piece]:
        if file.path not in self._followed:
            self._followed.add(file.path)
            yield from self._additions(file, document, known)


def _rotated_after(file: File, relatives: Sequence[File]) -> list[File]:
    """The files that were set aside later under names of the same form, as log.csv.1 is after log.csv.2."""
    forms = {each.path: re.sub(r"\d+|\.gz$", "", each.item.name) for each in relatives}
    alike = (each for each in relatives if each is not file and forms[each.path] == forms[file.path])
    later = (each for each in alike if each.item.modified >= file.item.modified)
    return sorted(later, key=lambda each: each.item.modified)
