"""For the model of a step whose settings a preset can fill in."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from core.connections.caller import Caller
from core.roles import Role


class Presettable(BaseModel):
    preset: Annotated[str | None, Role.DATA] = Field(
        None, description="A vendor from `pipedeck presets`. It fills in what this step does not set."
    )
    preset_values: Annotated[dict[str, Any], Role.VALUES] = Field(
        {}, alias="with", description="Values or columns for the names that the preset leaves open."
    )

    def listed_devices(self, caller: Caller) -> list[dict[str, Any]]:
        """The fields of each device that the step would ask about, if a server lists them."""
        return []
