"""One connection to a broker. The caller's thread does all the work, and says when a message is safe."""

import secrets
import socket
import ssl
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client, ConnectFlags, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from core.connections.caller import Caller
from core.connections.failures import ConnectionFailure, Obstacle
from core.connections.mqtt.settings import PORTS, BrokerSettings
from core.connections.tls import trusting, untrusted
from core.templates import render, render_url

_PATIENCE_SECONDS = 10
_KEEPALIVE_SECONDS = 30
_SESSION_SECONDS = 90 * 86_400
_MOST_IN_FLIGHT = 65_535
"""A broker drops messages from a full queue, but never those that are in flight."""
_BATCH_MESSAGES = 1_000
_BATCH_BYTES = 4 * 2**20
_PUBACK = b"\x40\x02"
_LOGIN_REFUSALS = ("Bad user name or password", "Not authorized", "Banned")


class Received(NamedTuple):
    """Holding a batch of paho's own messages, with their many parts, would keep the garbage collector busy."""

    topic: str
    payload: bytes
    mid: int
    qos: int
    retain: bool
    dup: bool


def new_client_id() -> str:
    """Every broker must take 23 letters and digits."""
    return f"pipedeck{secrets.token_hex(7)}"


class Subscriber:
    def __init__(self, settings: BrokerSettings, caller: Caller, client_id: str | None = None) -> None:
        """With a `client_id` the broker keeps a session, and queues messages while nobody is connected."""
        self._settings, self._caller, self._client_id = settings, caller, client_id
        self._url = urlsplit(render_url(settings.url, caller.lookup))
        self._host, self._port = self._url.hostname or "", self._url.port or PORTS[self._url.scheme]
        self.server = f"{self._host}:{self._port}"
        self.had_session = False
        self._received: list[Received] = []
        self._answers: list[ReasonCode] = []
        self._topics: Collection[str] = ()
        with caller.gate.connecting():
            try:
                self._connect(MQTTProtocolVersion.MQTTv5)
            except _Declined:  # Some, such as The Things Stack, speak only the older version.
                self._connect(MQTTProtocolVersion.MQTTv311)

    def subscribe(self, topics: Collection[str], no_longer: Collection[str] = ()) -> None:
        if no_longer:
            self._client.unsubscribe(list(no_longer))
        self._topics, self._answers = topics, []
        self._client.subscribe([(topic, 1) for topic in topics])
        # The answer may come only after a long backlog, which must not pile up in memory.
        self._await(lambda: bool(self._answers or self._received))
        self._require_topics()

    def _require_topics(self) -> None:
        for topic, answer in zip(self._topics, self._answers, strict=False):
            if answer.is_failure:
                message = f"{self.server} refused the subscription to {topic}: {answer}."
                hint = "Check the topic, and the user's rights on the broker."
                raise ConnectionFailure(message, hint, Obstacle.NO_PERMISSION, self._host)

    def receive(self, seconds: float) -> list[Received]:
        """Wait this long at most for a message, and give it with those that are right behind it."""
        self._require_topics()
        count = size = 0
        status = self._client.socket() is None or self._client.loop(0 if self._received else seconds)
        while not status and count < len(self._received) < _BATCH_MESSAGES and size < _BATCH_BYTES:
            count, size = len(self._received), size + len(self._received[-1].payload)
            status = self._client.loop_read()
        if status and not self._received:
            raise self._failure(f"The connection to {self.server} was lost.")
        received, self._received = self._received, []
        return received

    def acknowledge(self, messages: list[Received]) -> None:
        """In one write, where paho would make one for each. If it fails, `receive` finds the link broken."""
        link = self._client.socket()
        if not isinstance(link, socket.socket):
            return
        packets = b"".join(_PUBACK + message.mid.to_bytes(2) for message in messages if message.qos)
        with suppress(OSError):
            link.settimeout(_KEEPALIVE_SECONDS)
            self._client.loop_write()  # What paho has begun to send must not be cut in two.
            link.sendall(packets)
        with suppress(OSError):
            link.setblocking(False)

    def close(self) -> None:
        self._client.disconnect()
        if link := self._client.socket():
            link.close()
        # They refer to this object, and would keep the client's own sockets open until a collection.
        self._client.on_connect = self._client.on_subscribe = self._client.on_message = None

    def _connect(self, version: MQTTProtocolVersion) -> None:
        self._client, self._answers = self._new_client(version), []
        options: dict[str, Any] = {}
        if version is MQTTProtocolVersion.MQTTv5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.SessionExpiryInterval = _SESSION_SECONDS if self._client_id else 0
            properties.ReceiveMaximum = _MOST_IN_FLIGHT
            options = {"clean_start": not self._client_id, "properties": properties}
        try:
            self._open_socket(options)
            self._await(lambda: bool(self._answers))
            self._require_welcome(self._answers[0])
        except BaseException:
            self.close()
            raise

    def _new_client(self, version: MQTTProtocolVersion) -> Client:
        settings, caller, url = self._settings, self._caller, self._url
        client = Client(
            CallbackAPIVersion.VERSION2,
            self._client_id or new_client_id(),
            None if version is MQTTProtocolVersion.MQTTv5 else not self._client_id,
            protocol=version,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.connect_timeout = _PATIENCE_SECONDS
        user = render(settings.user or "", caller.lookup) or unquote(url.username or "")
        password = render(settings.password or "", caller.lookup) or unquote(url.password or "")
        if user or password:
            client.username_pw_set(user, password or None)
        if url.scheme == "mqtts":
            client.tls_set_context(trusting(caller.path(settings.ca_file) if settings.ca_file else None))
        client.on_connect = self._on_connect
        client.on_subscribe = lambda client, data, number, answers, properties: self._answers.extend(answers)
        client.on_message = self._on_message
        return client

    def _open_socket(self, options: dict[str, Any]) -> None:
        try:
            self._client.connect(self._host, self._port, _KEEPALIVE_SECONDS, **options)
        except ssl.SSLCertVerificationError as error:
            raise untrusted(error, self.server, self._host) from error
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", None) or error
            raise self._failure(f"Cannot reach {self.server}: {reason}.") from error
        if isinstance(link := self._client.socket(), socket.socket):
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or acknowledgements wait 40 ms.

    def _on_connect(self, client: Client, data: Any, flags: ConnectFlags, answer: ReasonCode, _: Any) -> None:
        self.had_session = flags.session_present
        self._answers.append(answer)

    def _on_message(self, client: Client, data: Any, message: MQTTMessage) -> None:
        self._received.append(
            Received(
                message.topic, bytes(message.payload), message.mid, message.qos, message.retain, message.dup
            )
        )

    def _require_welcome(self, answer: ReasonCode) -> None:
        if str(answer) in _LOGIN_REFUSALS:
            message = f"{self.server} refused the login: {answer}."
            raise ConnectionFailure(
                message, "Check `user` and `password`.", Obstacle.REFUSED_LOGIN, self._host
            )
        if answer.is_failure:
            raise self._failure(f"{self.server} refused the connection: {answer}.", _Declined)

    def _await(self, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not is_done():
            if (self._client.socket() is None or self._client.loop(0.2)) and not is_done():
                raise self._failure(f"{self.server} closed the connection without an answer.", _Declined)
            if time.monotonic() > deadline:
                raise self._failure(f"{self.server} did not answer in {_PATIENCE_SECONDS} seconds.")

    def _failure(self, message: str, kind: type[ConnectionFailure] = ConnectionFailure) -> ConnectionFailure:
        hint = "Check the address, and whether that port takes mqtt:// or mqtts://."
        return kind(message, hint, Obstacle.UNREACHABLE, self._host)


class _Declined(ConnectionFailure):
    """The broker is there, and may take another version of the protocol."""
