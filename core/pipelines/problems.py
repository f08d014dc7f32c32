"""What is wrong with a pipeline, and where in its document."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from core.errors import RequestError, suggest

Location = tuple[str | int, ...]


@dataclass(frozen=True)
class Mistake:
    location: Location
    message: str

    def __str__(self) -> str:
        parts = (f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in self.location)
        where = "".join(parts).removeprefix(".")
        return f"{where}: {self.message}" if where else self.message


class InvalidPipeline(RequestError):
    def __init__(self, problems: Iterable[Mistake]) -> None:
        self.problems = tuple(problems)
        super().__init__("\n".join(map(str, self.problems)))


def refuse(location: Location, message: str) -> InvalidPipeline:
    return InvalidPipeline([Mistake(location, message)])


def problems_in(
    error: ValidationError, model: type[BaseModel], given: Any, at: Location = ()
) -> list[Mistake]:
    """Pydantic's findings in users' words. A misspelt key is one problem, not also a missing one."""
    found = error.errors(include_url=False)
    unknown = {details["loc"][:-1] for details in found if details["type"] == "extra_forbidden"}
    problems: dict[Location, Mistake] = {}
    for details in found:
        if details["type"] != "missing" or details["loc"][:-1] not in unknown:
            location = (*at, *_written_location(details, given))
            problems.setdefault(location, Mistake(location, _message(details, model)))
    return list(problems.values())


def _written_location(details: ErrorDetails, given: Any) -> Iterator[str | int]:
    """The location without the names that pydantic adds for the members of a union."""
    for part in details["loc"]:
        is_index = isinstance(given, list) and part in range(len(given))
        is_key = isinstance(given, dict) and part in given
        if is_index or is_key:
            given = given[part]
            yield part
    if details["type"] == "missing":
        yield details["loc"][-1]


def _message(details: ErrorDetails, model: type[BaseModel]) -> str:
    match details["type"]:
        case "extra_forbidden":
            known = _keys_at(model, details["loc"][:-1])
            return f"unknown key. {suggest(str(details['loc'][-1]), known)}".strip()
        case "missing":
            return "this setting is required"
        case "model_type" | "dict_type":
            return "write keys and values here, such as {name: value}"
        case "int_parsing" | "int_from_float":
            return "write a whole number"
        case "float_parsing":
            return "write a number"
        case "too_short":
            return "this cannot be empty"
    message = details["msg"].removeprefix("Value error, ").replace("Input should be", "this should be")
    return message[0].lower() + message[1:] if message[1:2].islower() else message


def _keys_at(model: type[BaseModel], location: Location) -> list[str]:
    models = [model]
    for part in location:
        fields = [field for model in models for name, field in model.model_fields.items() if name == part]
        models = [inner for field in fields for inner in _models_in(field.annotation)] or models
    return [field.alias or name for model in models for name, field in model.model_fields.items()]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
