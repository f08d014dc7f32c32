import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Annotated, ClassVar

from paho.mqtt.client import topic_matches_sub
from pydantic import Field, field_validator

from core.clock import micros
from core.connections.caller import Caller
from core.connections.model import Connected
from core.connections.mqtt.settings import BrokerSettings
from core.connections.mqtt.subscriber import Received, Subscriber, new_client_id
from core.engine.connecting import caller_for
from core.engine.context import Mode, StepRun
from core.engine.http_client import address_of
from core.engine.settings import Names
from core.engine.state import Kind
from core.engine.step import Checkpoint
from core.engine.traits import Traits
from core.errors import PipedeckError
from core.intake.pushed_source import PushedSource
from core.intake.typed_source import Intake
from core.progress.inbox import FAILURE, Arrival, Inbox, InboxFull, PushedMessage
from core.roles import Role
from core.tables.table import Table

TOPIC = "topic"
_NAMED_LEVEL = re.compile(r"\{(\w+)\}")
_SESSION = "session"
_QUIET_SECONDS = 1
"""Nothing marks the end of a backlog but a pause."""
_VISIT_SECONDS = 10


class ReadMqtt(Connected, BrokerSettings, PushedSource):
    """Read the messages of an MQTT broker. The service stays connected, and starts a run soon after they come.

    Each row has its `topic`. For messages with no time of their own, set `time: received_at`.

    - A message is JSON, a lone value, or any format of the reader. One that gives no row is a reject. Each
      topic is a series.
    - With `time: received_at`, retained messages are passed over, and a backlog gets the time at which it
      arrives.
    - A broker that is down for ten seconds fails runs until it is back. A session that it has lost is a
      problem.
    - An inbox that reaches `inbox_size` is a problem. Messages then stay with the broker.
    """

    kinds: ClassVar[tuple[str, ...]] = ("mqtt",)
    listens: ClassVar[bool] = True

    topic: Names = Field(
        min_length=1,
        description="The topics. + stands for one level and # for the rest; {station} is a + that makes a column.",
    )
    client_id: Annotated[str | None, Role.DATA, Role.TRANSPORT] = Field(
        None, description="If the broker demands a certain one. No other client may have it."
    )

    @field_validator("topic")
    @classmethod
    def _are_filters(cls, topics: list[str]) -> list[str]:
        for topic in topics:
            levels = _filter(topic).removesuffix("/#").split("/")
            if not topic or (topic != "#" and any(re.search(r"[#{}\0]|.\+|\+.", each) for each in levels)):
                raise ValueError(
                    f"in {topic!r}, + and {{name}} must each be a whole level, and # the last one"
                )
        return topics

    @property
    def traits(self) -> Traits:
        return replace(super().traits, address=self.place)

    @property
    def place(self) -> str:
        return f"{address_of(self.url).rstrip('/')}/{','.join(self.topic)}"

    @property
    def place_on_server(self) -> str:
        return "\n".join(map(_filter, self.topic))

    def labels(self, topic: str) -> dict[str, str | None]:
        found: dict[str, str | None] = dict.fromkeys(self._named_levels)
        for pattern in self.topic:
            if topic_matches_sub(_filter(pattern), topic):
                for level, value in zip(pattern.split("/"), topic.split("/"), strict=False):
                    if named := _NAMED_LEVEL.fullmatch(level):
                        found[named[1]] = value
        return {TOPIC: topic} | found

    @property
    def _named_levels(self) -> list[str]:
        return list(dict.fromkeys(name for topic in self.topic for name in _NAMED_LEVEL.findall(topic)))

    def intake(self, run: StepRun) -> Intake:
        """By default each topic is a series, and goes by its named levels if they say all."""
        if self.series or not self.time:
            return Intake(self, run)
        is_named = self._named_levels and len(self.topic) == 1 and not re.search("[+#]", self.topic[0])
        return Intake(self.model_copy(update={"series": self._named_levels if is_named else [TOPIC]}), run)

    def read(self, run: StepRun) -> Iterator[Table | Checkpoint]:
        """What is in the inbox is delivered even if the broker is down."""
        inbox = self.inbox(run.workspace, run.assignment.pipeline_id, run.node.id)
        failure = None
        if run.mode is Mode.PREVIEW and not inbox.has_unread(run.state[Kind.INBOX]):
            inbox = Inbox(run.scratch, self.inbox_size)
            self._sample(inbox, run)
        elif run.mode is Mode.NEW:
            failure = self._collect(inbox, run)
        yield from self.read_inbox(inbox, run)
        if failure:
            raise failure

    def listen(self, inbox: Inbox, caller: Caller, goes_on: Callable[[float], bool]) -> None:
        inbox.require_room()
        session = inbox.note(_SESSION)
        client_id = self.client_id or session.get("own_id") or new_client_id()
        topics = list(map(_filter, self.topic))
        with closing(Subscriber(self, caller, client_id)) as subscriber:
            name = f"{client_id}@{subscriber.server}"
            if session.get("name") == name and not subscriber.had_session:
                inbox.add([PushedMessage(micros(caller.clock.now()), b"", arrival=Arrival.LOST_SESSION)])
            subscriber.subscribe(topics, set(session.get("topics", ())) - set(topics))
            own_id = None if self.client_id else client_id
            inbox.save_note(_SESSION, {"name": name, "own_id": own_id, "topics": topics})
            _fill(inbox, subscriber, caller, goes_on)

    def _collect(self, inbox: Inbox, run: StepRun) -> PipedeckError | None:
        """With no service listening, the run takes what the broker has queued."""
        deadline = time.monotonic() + _VISIT_SECONDS

        def goes_on(quiet: float) -> bool:
            run.check_stop()
            return quiet < _QUIET_SECONDS and time.monotonic() < deadline

        with inbox.listening() as is_free:
            if not is_free:
                failure = PipedeckError(**noted) if (noted := inbox.note(FAILURE)) else None
                caller_for(run).gate.report(failure)
                return failure
            try:
                inbox.drop_read(run.state[Kind.INBOX])
                self.listen(inbox, caller_for(run), goes_on)
            except InboxFull:
                return None
            except PipedeckError as error:
                return error
        return None

    def _sample(self, inbox: Inbox, run: StepRun) -> None:
        """In a session of its own, so that the pipeline misses nothing."""
        caller, deadline = caller_for(run), time.monotonic() + _VISIT_SECONDS

        def goes_on(quiet: float) -> bool:
            run.check_stop()
            return time.monotonic() < deadline and not (quiet >= _QUIET_SECONDS and inbox.has_unread({}))

        with closing(Subscriber(self, caller)) as subscriber:
            subscriber.subscribe(list(map(_filter, self.topic)))
            run.log.info(f"listening for up to {_VISIT_SECONDS} seconds")
            _fill(inbox, subscriber, caller, goes_on)


def _fill(inbox: Inbox, subscriber: Subscriber, caller: Caller, goes_on: Callable[[float], bool]) -> None:
    heard_at, last_stamp = time.monotonic(), 0
    while goes_on(time.monotonic() - heard_at):
        if not (received := subscriber.receive(0.2)):
            continue
        inbox.require_room()
        # Each gets a time of its own, as it may become a reading's key.
        first = max(micros(caller.clock.now()), last_stamp + 1)
        heard_at, last_stamp = time.monotonic(), first + len(received) - 1
        # An empty message only tells the broker to drop a retained one.
        if messages := [_message(at, each) for at, each in enumerate(received, first) if each.payload]:
            inbox.add(messages)
        subscriber.acknowledge(received)


def _message(at: int, received: Received) -> PushedMessage:
    arrival = Arrival.FIRST
    if received.retain:
        arrival = Arrival.RETAINED
    elif received.dup:
        arrival = Arrival.REPEATED
    return PushedMessage(at, received.payload, received.topic, received.mid, arrival)


def _filter(topic: str) -> str:
    return _NAMED_LEVEL.sub("+", topic)
