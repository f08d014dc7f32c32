"""What a setting is for. A model declares it on the field, so no other code knows a setting by its name."""

from enum import Enum, auto

from pydantic import BaseModel


class Role(Enum):
    INPUT = auto()
    """Names one or more steps whose rows this step reads."""
    CHILD = auto()
    """Names a pipeline that this step runs."""
    TRANSPORT = auto()
    """Says how a server is reached, and has no bearing on the rows."""


def settings_with(model: type[BaseModel], role: Role) -> list[str]:
    """The names of the model's own settings that have this role."""
    return [field.alias or name for name, field in model.model_fields.items() if role in field.metadata]
