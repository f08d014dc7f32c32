"""A source whose messages come by themselves. They wait in an inbox until a run takes them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import timedelta
from typing import Annotated, ClassVar

from pydantic import ByteSize, Field

from core.connections.caller import Caller
from core.durations import Duration
from core.engine.context import Mode, StepRun
from core.engine.records.recording import file_name
from core.engine.state import Kind
from core.engine.step import Checkpoint
from core.engine.traits import Reads, Traits
from core.intake.messages import MessageReader, MessageSource
from core.progress.inbox import ALL, Inbox
from core.progress.positions import Positions
from core.roles import Role
from core.tables.table import Table
from core.workspace import Workspace


class PushedSource(MessageSource):
    listens: ClassVar[bool] = False
    """Whether it fetches its messages with `listen`. If not, they are posted to the API."""

    rest: Annotated[Duration, Role.TRANSPORT] = Field(
        timedelta(seconds=5), description="The least time between two runs that messages start."
    )
    inbox_size: Annotated[ByteSize, Role.TRANSPORT] = Field(
        ByteSize(10**9), gt=0, description="The most that may wait for a run."
    )

    @property
    def traits(self) -> Traits:
        return replace(super().traits, reads=Reads.NEW)

    def listen(self, inbox: Inbox, caller: Caller, goes_on: Callable[[float], bool]) -> None:
        """Fill the inbox. `goes_on` is asked often once connected, with the seconds since the last message."""
        raise NotImplementedError

    def inbox(self, workspace: Workspace, pipeline_id: int, step: str) -> Inbox:
        return Inbox(workspace.inbox_folder(pipeline_id) / file_name(step), self.inbox_size)

    def reread(self, run: StepRun) -> Iterator[Table | Checkpoint]:
        run.log.info("what was pushed cannot be asked for again; `pipedeck replay` gives what is kept")
        return iter(())

    def read(self, run: StepRun) -> Iterator[Table | Checkpoint]:
        yield from self.read_inbox(self.inbox(run.workspace, run.assignment.pipeline_id, run.node.id), run)

    def read_inbox(self, inbox: Inbox, run: StepRun) -> Iterator[Table | Checkpoint]:
        """Only what has arrived by now, so that the run ends."""
        taken, intake, positions = run.state[Kind.INBOX], self.intake(run), Positions(run)
        reader, is_preview = MessageReader(self, intake, run), run.mode is Mode.PREVIEW
        yield from intake.nothing()
        if run.window:
            return
        if not is_preview:
            inbox.drop_read(taken)
            inbox.seal()
        files = inbox.files(with_open=is_preview)
        for gone in taken.keys() - files:
            del taken[gone]
        for file in (file for file in files if taken.get(file) != ALL):
            for table, count in reader.tables(inbox.messages(file), taken.get(file, 0)):
                positions.advance(table)
                taken[file] = count
                yield table
            taken[file] = ALL
            yield Checkpoint()
