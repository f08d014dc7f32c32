"""What a setting is for. A model declares it on the field, so no other code knows a setting by its name."""

from collections.abc import Iterator
from enum import Enum, auto
from functools import cache
from typing import Annotated, Any, get_args

from pydantic import AliasChoices, BaseModel
from pydantic.fields import FieldInfo


class Role(Enum):
    INPUT = auto()
    """Names one or more steps whose rows this step reads."""
    CHILD = auto()
    """Names a pipeline that this step runs."""
    BLOCK = auto()
    """Names a block that this step runs."""
    CONNECTION = auto()
    """Names the connection through which this step reaches a server."""
    PICKED = auto()
    """Names a table or a file, which can be picked from those that the connection's server has."""
    DEVICES = auto()
    """Lists devices, which can be picked likewise, or says where the server lists them."""
    TRANSPORT = auto()
    """Has no bearing on the rows, as it says how a server is reached or how long rows are kept."""

    COLUMNS = auto()
    """Names one or more of the columns that reach the step, so a form offers those."""
    PARSED_COLUMNS = auto()
    """Names columns of what the step parses. For a source, those are the columns that reach it."""
    EXPRESSIONS = auto()
    """SQL on the columns that reach the step: one expression, or several by name."""
    NEW_COLUMNS = auto()
    """Its keys name columns that the step makes, and that its own later expressions may use."""

    CREDENTIAL = auto()
    """Always moved to the vault."""
    USER = auto()
    """A user name. With no password beside it, it is the credential."""
    ADDRESS = auto()
    """A URL. Its origin is trusted, and a login or a key in it is moved to the vault."""
    DATA = auto()
    """Never a credential, whatever it is called. So is a list or a mapping that has no role."""

    # A credential may stand among the values of these.
    FIELDS = auto()
    """Sent as text, by name, like a query."""
    JSON = auto()
    TEXT = auto()
    """Sent as it is, with pairs such as `password=…` in it."""
    ARGUMENTS = auto()
    """A command line."""
    PARAMETERS = auto()
    """A block's, by name."""
    VALUES = auto()
    """Fill placeholders. Most are ids, so only its name shows that one is a credential."""
    GUARDED = auto()
    """Where a fixed value is mostly there to gain entry, at any depth: headers, a login or a webhook."""


Credential = Annotated[str, Role.CREDENTIAL]


def fields_of(model: type[BaseModel]) -> dict[str, FieldInfo]:
    """By the names that users write."""
    return {field.alias or name: field for name, field in model.model_fields.items()}


def roles_of(field: FieldInfo) -> set[Role]:
    return {part for part in (*field.metadata, *_parts(field.annotation)) if isinstance(part, Role)}


def model_of(field: FieldInfo) -> type[BaseModel] | None:
    """The model of a setting that has settings of its own."""
    classes = [part for part in _parts(field.annotation) if isinstance(part, type)]
    return next((each for each in classes if issubclass(each, BaseModel)), None)


@cache  # Each run asks several times, for 2 ms in all.
def settings_with(model: type[BaseModel], role: Role) -> tuple[str, ...]:
    """The names of the model's own settings that have this role, in every spelling that it takes."""
    having = [(name, field) for name, field in fields_of(model).items() if role in roles_of(field)]
    return tuple(each for name, field in having for each in _spellings(name, field))


def texts_with(settings: BaseModel, role: Role) -> Iterator[str]:
    """The values of the settings that have this role, at any depth."""
    for name, field in type(settings).model_fields.items():
        value = getattr(settings, name)
        if isinstance(value, BaseModel):
            yield from texts_with(value, role)
        elif isinstance(value, str) and role in roles_of(field):
            yield value


def _spellings(name: str, field: FieldInfo) -> list[str]:
    aliases = field.validation_alias
    return list(map(str, aliases.choices)) if isinstance(aliases, AliasChoices) else [name]


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)
