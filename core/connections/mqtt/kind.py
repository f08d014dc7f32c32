"""A connection to an MQTT broker."""

import time
from collections.abc import Sequence
from contextlib import closing
from typing import ClassVar

from pydantic import Field

from core.connections.caller import Caller
from core.connections.model import Choice, Connection, Need
from core.connections.mqtt.settings import BrokerSettings, BrokerUrl
from core.connections.mqtt.subscriber import Subscriber
from core.words import listed

_BROWSING_SECONDS = 2
_MOST_CHOICES = 1_000


class MqttConnection(Connection, BrokerSettings):
    """An MQTT broker."""

    kind: ClassVar[str] = "mqtt"
    example: ClassVar[str] = "mqtts://user@host:8883"
    login_settings: ClassVar[tuple[str, ...]] = ("user", "password")

    url: BrokerUrl = Field(description="The broker: mqtt://host:1883 or, with TLS, mqtts://host:8883.")

    def test(self, caller: Caller, needs: Sequence[Need]) -> str:
        """In a session of its own, so that it takes no message from a pipeline."""
        topics = sorted({topic for need in needs for topic in need.place.splitlines()})
        with closing(Subscriber(self, caller)) as subscriber:
            if topics:
                subscriber.subscribe(topics)
        taken = f"the login and the topics {listed(topics)}" if topics else "the login"
        return f"{subscriber.server} took {taken}."

    def browse(self, caller: Caller, place: str) -> list[Choice]:
        """A broker lists nothing, so these are the topics that are heard in a short while."""
        heard: dict[str, bytes] = {}
        with closing(Subscriber(self, caller)) as subscriber:
            subscriber.subscribe([f"{place.rstrip('/')}/#" if place else "#"])
            deadline = time.monotonic() + _BROWSING_SECONDS
            while time.monotonic() < deadline and len(heard) < _MOST_CHOICES:
                heard |= {message.topic: message.payload[:60] for message in subscriber.receive(0.2)}
        return [Choice(topic, heard[topic].decode(errors="replace")) for topic in sorted(heard)]
