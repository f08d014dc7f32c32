"""How a broker is reached."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from core.models import Settings
from core.roles import Credential, Role
from core.templates import PLACEHOLDER

PORTS = {"mqtt": 1883, "mqtts": 8883}


def _broker_url(url: str) -> str:
    hint = "write the broker like mqtt://host:1883 or, with TLS, mqtts://host:8883"
    try:
        parts = urlsplit(PLACEHOLDER.sub("1", url.strip()))
        is_whole = parts.scheme in PORTS and parts.hostname and parts.port != 0
    except ValueError:
        raise ValueError(hint) from None
    if not is_whole:
        raise ValueError(hint)
    if parts.path.strip("/") or parts.query or parts.fragment:
        raise ValueError("the address ends with the broker's port; the step's `topic` says what to read")
    return url.strip()


BrokerUrl = Annotated[str, AfterValidator(_broker_url), Role.ADDRESS]


class BrokerSettings(Settings):
    url: BrokerUrl = Field(description="The broker: mqtt://host:1883 or, with TLS, mqtts://host:8883.")
    user: Annotated[str | None, Role.USER, Role.TRANSPORT] = Field(None, description="The user name.")
    password: Annotated[Credential | None, Role.TRANSPORT] = Field(
        None, description="The password or key, best as {{ secret.NAME }}."
    )
    ca_file: Annotated[str | None, Role.TRANSPORT] = Field(
        None, description="A PEM file with the authority that signed the broker's certificate."
    )
