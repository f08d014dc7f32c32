"""The base of the models whose settings users write."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    # A misspelt setting is refused, and a name that YAML reads as a number stays a name.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True)
