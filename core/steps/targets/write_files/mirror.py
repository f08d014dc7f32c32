"""Files on a server are written through a copy in the workspace: fetch, let a local writer work, send the changes."""

import hashlib
import json
import posixpath
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress

import pyarrow as pa

from core.connections.files.remote import Remote
from core.engine.context import StepRun
from core.engine.step import Holding, Writer
from core.errors import PipedeckError
from core.steps.targets.write_files.writers import SingleFileWriter
from core.system.disk import locked
from core.system.privacy import private_file, private_folder
from core.tables.counts import Counts
from core.tables.table import Table
from core.targets.rehearsal import Rehearsal
from core.targets.table_target import TableTarget

_PART = re.compile(r"part-\d{8}\.\w+")


class Mirror:
    """The copy of a file lasts one visit. That of a folder stays, so that only changed parts are fetched."""

    def __init__(self, server: Remote, path: str, is_folder: bool, run: StepRun) -> None:
        self._server, self._path, self._is_folder, self._run = server, path.rstrip("/") or "/", is_folder, run
        self._folder, self._name = (self._path, "") if is_folder else posixpath.split(self._path)
        digest = hashlib.sha256(f"{server.prefix}{self._path}".encode()).hexdigest()[:16]
        self._home = run.workspace.cache_folder(run.assignment.pipeline_id) / "mirrors" / digest
        self._lock = run.workspace.home / "cache" / "locks" / digest
        """An empty folder, at which all pipelines that write to this path take turns."""
        self._copies, self._notes = self._home / "files", self._home / "stamps.json"
        self.local = self._copies / self._name

    def exists(self) -> bool:
        return self._server.item(self._path) is not None

    @contextmanager
    def visit(self) -> Iterator[None]:
        if failure := self._run.shared.get(self._home):  # The sheets of one workbook fail together.
            raise failure
        with locked(private_folder(self._lock)):
            try:
                stamps = self._fetch_parts() if self._is_folder else self._fetch_file()
                before = self._states()
                yield
                self._send(before, stamps)
            except PipedeckError as error:
                place = self._server.prefix + self._folder.rstrip("/")
                error.message = error.message.replace(str(self._copies), place)
                self._run.shared[self._home] = error
                raise
            finally:
                if not self._is_folder:
                    shutil.rmtree(self._copies, ignore_errors=True)

    def _fetch_file(self) -> dict[str, str]:
        shutil.rmtree(self._copies, ignore_errors=True)
        private_folder(self._copies)
        self._server.download(self._path, self.local)
        return {}

    def _fetch_parts(self) -> dict[str, str]:
        """Gives the stamp of each."""
        private_folder(self._copies)
        noted, stamps, states = {}, {}, self._states()
        with suppress(FileNotFoundError, ValueError):
            noted = json.loads(self._notes.read_bytes())
        with suppress(FileNotFoundError):
            listed = sorted(self._server.items(self._folder), reverse=True)  # A part outranks its draft.
            stamps = {part[0]: item.stamp for item in listed if (part := _PART.match(item.name))}
        for name in states.keys() - stamps.keys():
            (self._copies / name).unlink()
        for name, stamp in stamps.items():
            if not stamp or noted.get(name) != [stamp, states.get(name)]:
                self._run.check_stop()
                self._server.download(posixpath.join(self._folder, name), self._copies / name)
        return stamps

    def _send(self, before: dict[str, str], stamps: dict[str, str]) -> None:
        after = self._states()
        changed = sorted(name for name, state in after.items() if before.get(name) != state)
        for name in changed:
            self._server.upload(self._copies / name, posixpath.join(self._folder, name))
        for name in before.keys() - after.keys():
            self._server.delete(posixpath.join(self._folder, name))
        if self._is_folder:
            notes = {name: [stamps[name], after[name]] for name in after if name not in changed}
            private_file(self._notes).write_text(json.dumps(notes))

    def _states(self) -> dict[str, str]:
        statuses = {path.name: path.stat() for path in self._copies.iterdir()}
        return {name: f"{each.st_ino} {each.st_size} {each.st_mtime_ns}" for name, each in statuses.items()}


class MirroredWriter(Writer):
    def __init__(self, mirror: Mirror, writer: Writer) -> None:
        self._mirror, self._writer = mirror, writer
        self.publishes_at_finish = writer.publishes_at_finish

    def holds(self, last_key: pa.Table | None) -> Holding:
        return Holding.AS_WRITTEN if self._mirror.exists() else Holding.NO_FILE

    def write(self, table: Table) -> Counts:
        with self._for_a_round():
            return self._writer.write(table)

    def write_again(self, table: Table) -> Counts:
        with self._for_a_round():
            return self._writer.write_again(table)

    def delete(self, keys: pa.Table) -> int:
        with self._for_a_round():
            return self._writer.delete(keys)

    def finish(self) -> Counts:
        if not isinstance(self._writer, SingleFileWriter):
            return self._writer.finish()
        if self._writer.is_idle:
            return Counts()
        with self._mirror.visit():
            return self._writer.finish()

    def _for_a_round(self) -> AbstractContextManager[None]:
        return nullcontext() if self.publishes_at_finish else self._mirror.visit()


class ServerRehearsal(Rehearsal):
    def __init__(self, step: TableTarget, reach: Callable[[], tuple[Remote, str]]) -> None:
        super().__init__(step)
        self._reach = reach

    def reach(self) -> None:
        """It logs in and looks. Only writing would show whether that is allowed."""
        server, path = self._reach()
        with closing(server):
            server.item(path)
