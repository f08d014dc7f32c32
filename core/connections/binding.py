"""Writes a connection's settings into a step that names it. From there on, the step is like one that names none."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from core.connections.model import Connected, Connection
from core.roles import Role, fields_of, model_of, settings_with
from core.templates import as_text

Written = dict[str, Any]


class Misfit(ValueError):
    def __init__(self, location: tuple[str, ...], message: str) -> None:
        super().__init__(message)
        self.location = location


def bind(connection: Connection, step: Written, model: type[Connected], folder: Path) -> Written:
    """The step's own settings win, and add to the connection's headers, parameters and hosts."""
    name, fields = connection.name, fields_of(model)
    if connection.kind not in model.kinds:
        wanted = " or ".join(model.kinds)
        raise Misfit(
            ("connection",), f"{name} is of the kind {connection.kind}, and this step takes {wanted}"
        )
    if logins := [setting for setting in connection.login_settings if step.get(setting)]:
        raise Misfit((logins[0],), f"the login is the connection's. Set it on {name}, and not on the step")
    shared = connection.step_settings(folder)
    if unknown := sorted(shared.keys() - fields.keys()):
        raise Misfit(("connection",), f"{name} has `{unknown[0]}`, which this step cannot use")
    if connection.rate and "rate" in fields:
        shared["rate"] = connection.rate
    return _Binding(connection, shared, folder).settings(step, model, ())


@dataclass(frozen=True)
class _Binding:
    connection: Connection
    shared: Written
    folder: Path

    def settings(self, given: Written, model: type[BaseModel], at: tuple[str, ...]) -> Written:
        """Of a step, or of one of the further requests that it makes."""
        bound = self._within(given, model, at)
        for name in self.shared.keys() & fields_of(model).keys():
            bound[name] = _merged(self.shared[name], given.get(name))
        for name in settings_with(model, Role.ADDRESS):
            try:
                bound[name] = self.connection.address(as_text(given.get(name)), self.folder)
            except ValueError as error:
                raise Misfit((*at, name), str(error)) from None
        return bound

    def _within(self, given: Written, model: type[BaseModel], at: tuple[str, ...]) -> Written:
        bound = dict(given)
        for name, field in fields_of(model).items():
            inner, value = model_of(field), given.get(name)
            if inner and isinstance(value, dict):
                is_request = any(address in value for address in settings_with(inner, Role.ADDRESS))
                bound[name] = (self.settings if is_request else self._within)(value, inner, (*at, name))
        return bound


def _merged(shared: Any, own: Any) -> Any:
    if isinstance(shared, dict) and isinstance(own, dict):
        return shared | own
    if isinstance(shared, list) and isinstance(own, list):
        return shared + own
    return shared if own is None else own
