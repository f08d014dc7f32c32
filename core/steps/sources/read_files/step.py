from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

from core.clock import micros
from core.connections.files.listing import File, find_files
from core.connections.files.logins import Located
from core.engine.connecting import caller_for
from core.engine.context import Mode, StepRun
from core.engine.file_steps import Sampled
from core.engine.probe import Probe, ProbeInput, Probing
from core.engine.state import Kind
from core.engine.step import Checkpoint
from core.errors import PipedeckError
from core.intake.probing import probe_file
from core.intake.typed_source import Intake
from core.progress.files import FileProgress
from core.steps.sources.read_files.loading import Loading
from core.steps.sources.read_files.place import is_local
from core.steps.sources.read_files.scan import Scan
from core.steps.sources.read_files.settings import ReadFilesSettings
from core.tables.table import Table
from core.words import counted

_NO_FILES = "no files"
_WAITING = "waiting"
"""The kind of state that has when the step began to wait for its first file."""
_PATIENCE_SECONDS = 86_400


class ReadFiles(ReadFilesSettings, Probing, Sampled):
    """Read the table in each file: delimited text, xlsx, JSON, JSON Lines, XML, HTML, TOB1, Parquet or zip.

    Each run reads only what was added or changed. The files themselves are never moved or changed.

    Files are read oldest first, and one that has not changed is not opened.

    - In `path`, `*` and `?` match within a name, in any letter case, and `**` matches folders at any depth.
      Hidden files and names that end in `.part` or `.tmp` are skipped.
    - A missing folder fails the run. A pattern that has matched no file in its first day is a problem, and so
      is a rotated file that cannot be read.
    - A renamed file is followed even out of the pattern, with any file that was rotated after it. One that
      was emptied while its writer went on is read under the header that it had.
    - A last line with no end waits until the file has been left alone: for an hour if the line is plainly cut
      or the file used to end its lines, for ten minutes if its last value is shorter than those above it, and
      otherwise for two minutes, or two seconds in a run by hand. A value that stays cut, such as `12.`, is a
      reject. A line that was read without its end is read again if it grows.
    - When a file of over 1 MB grows, only its start, the end of the part already read and the new lines are
      read. A day later it is read whole, which finds an edit in its middle. Any other edit is found at once.
    - With neither `series` nor a named part in `path`, two files that disagree about one time fail the run.

    On a server, a path that starts with `/~/` is in the folder where the login starts. `ftps://` checks the
    certificate and encrypts the data too; `ftp://` encrypts nothing. SFTP uses SHA-1 only with a server that
    offers nothing better. An S3 object that is replaced while it is read fails the run, and the next run
    reads the new one.
    """

    @classmethod
    def probe(cls, settings: Mapping[str, Any], sample: ProbeInput) -> Probe:
        return probe_file(settings, sample.folder)

    @classmethod
    def for_file(cls, name: str) -> dict[str, Any]:
        return {"use": "read_files", "path": name}

    @classmethod
    def local_path(cls, settings: Mapping[str, Any]) -> str:
        return str(settings.get("path", "")) if is_local(settings) else ""

    def read(self, run: StepRun) -> Iterator[Table | Checkpoint]:
        storage, start, pattern = self._locate(run)
        with closing(storage):
            files = find_files(storage, start, pattern, was_there=bool(run.state[Kind.TYPES]))
            self._watch_for_first_file(files, run)
            scan = Scan(storage, files, self, run)
            is_incremental = not (run.mode is Mode.ALL or run.window or self.incremental is False)
            memory = run.state[Kind.FILE] if is_incremental else {}
            now = run.now().timestamp()
            progress = FileProgress(memory, files, now)
            if progress.predates_history:
                yield from self._fill_history(scan, progress, run)
                progress = FileProgress(memory, files, now)
            wanted = (
                _in_window(scan, run)
                if run.window
                else [f for f in files if not progress.is_unchanged(f.path)]
            )
            yield from Loading(self, scan, progress, run).tables(scan.pieces(wanted, progress))
            progress.mark_missing()
            if not wanted:
                yield from self._intake(run).nothing()
        _raise_first(list(scan.failures.values()))

    def reread(self, run: StepRun) -> Iterator[Table | Checkpoint]:
        storage, start, pattern = self._locate(run)
        with closing(storage):
            files = find_files(storage, start, pattern)
            scan = Scan(storage, files, self, run)
            progress = FileProgress(run.state[Kind.FILE], files, run.now().timestamp())
            yield from Loading(self, scan, progress, run).tables(scan.pieces_behind(progress))
        _raise_first(list(scan.failures.values()))

    def retry(self, rejects: Table, run: StepRun) -> Iterator[Table]:
        return self._intake(run).retry(rejects)

    def _watch_for_first_file(self, files: list[File], run: StepRun) -> None:
        """A folder may be empty for a while. A pattern that has never matched is probably mistyped."""
        waiting, now = run.state[_WAITING], run.now().timestamp()
        if not files:
            run.log.info(f"no file matches {self.address}")
        if files or run.state[Kind.TYPES]:
            waiting.clear()
            run.problems.clear(_NO_FILES)
        elif now - waiting.setdefault("since", now) >= _PATIENCE_SECONDS:
            run.problems.report(
                _NO_FILES, f"no file has ever matched {self.address}", "Check the step's `path`."
            )

    def _fill_history(self, scan: Scan, progress: FileProgress, run: StepRun) -> Iterator[Table | Checkpoint]:
        """Those rows have had their rejects and their warnings, so they are typed in a trial."""
        run.log.info("reading the files again to fill the history; nothing is delivered twice")
        trial = run.trial(None)
        trial.provenance = run.provenance
        yield from Loading(self, scan, progress, trial).tables(scan.delivered_pieces(progress))
        scan.failures.clear()
        progress.give_up_old_positions()
        yield Checkpoint()

    def _intake(self, run: StepRun) -> Intake:
        """For when no file is open to say whether it names its station."""
        return Intake(
            self.with_defaults(any("station" in entry for entry in run.state[Kind.FILE].values())), run
        )

    def _locate(self, run: StepRun) -> Located:
        return self.locate(self.path, caller_for(run))


def _in_window(scan: Scan, run: StepRun) -> list[File]:
    """All but the files that are known to hold only other times."""
    assert run.window
    since, until = micros(run.window.since), micros(run.window.until)
    files = list(scan.files.values())
    progress = FileProgress(run.state[Kind.FILE], files, run.now().timestamp())
    scan.numbers = {file.path: known.file for file in files if (known := progress.get(file.path))}

    def may_matter(file: File) -> bool:
        entry = progress.get(file.path) if progress.is_unchanged(file.path) else None
        return not (entry and entry.first and entry.last) or (entry.first <= until and entry.last >= since)

    return list(filter(may_matter, files))


def _raise_first(failures: list[PipedeckError]) -> None:
    if failures:
        message = failures[0].message
        if others := len(set(failures)) - 1:
            message += f" ({counted(others, 'more file')} could not be read either.)"
        raise PipedeckError(message, failures[0].hint)
