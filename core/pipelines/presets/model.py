"""What a preset's file holds."""

from typing import Any

from pydantic import Field

from core.models import Settings


class Devices(Settings):
    name: str = Field(pattern=r"^\w+$", description="What the request calls one, as in {{ station }}.")
    description: str = Field("", description="How one is written, with an example.")
    listing: dict[str, Any] | None = Field(None, description="A request that lists them, as in `for_each`.")
    all_by_default: bool = Field(
        True, description="Whether a step that names none reads all that are listed."
    )


class Preset(Settings):
    name: str = Field(alias="preset", pattern=r"^\w[\w.-]{0,59}$", description="What steps call it.")
    use: str = Field(description="The step that it fills in.")
    description: str = Field("", description="The vendor, and what is read or written.")
    tried_with: str = Field("", description="A real server, recorded answers, or a stand-in.")
    server: str = Field("", description="The address to suggest for a connection.")
    login: dict[str, str] = Field(
        {}, description="The settings that a connection needs, each with its meaning."
    )
    connection: dict[str, Any] = Field({}, description="Further settings for a new connection.")
    asks: dict[str, str] = Field(
        {}, description="The settings that a step should give, each with its meaning."
    )
    devices: Devices | None = Field(None, description="What a source is asked about, one by one.")
    settings: dict[str, Any] = Field(
        description="The step's settings. Addresses are relative to the connection."
    )
