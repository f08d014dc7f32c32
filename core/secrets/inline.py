"""Finds passwords and keys that were typed into settings, so that references can take their place."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, unquote_plus

from pydantic import BaseModel

from core.roles import Role, fields_of, model_of, roles_of, settings_with
from core.secrets.detect import OPTION, Exposure, is_address, is_credential, is_key_in_path

Replace = Callable[[str, str], str]
"""Given what a credential is called and its value, gives the text to stand in its place."""

_SENT = {Role.FIELDS, Role.JSON, Role.PARAMETERS}
_FOR_FORMS = {
    Role.COLUMNS,
    Role.PARSED_COLUMNS,
    Role.EXPRESSIONS,
    Role.NEW_COLUMNS,
    Role.PICKED,
    Role.DEVICES,
}
_TAKEN_AS_TEXT = {Role.FIELDS, Role.CREDENTIAL}
_UNDECLARED = {Role.JSON, Role.TEXT, Role.ARGUMENTS}
"""A misspelt setting may be any of these."""

_NO_PASSWORD = {"", "x", "api_token", "x-oauth-basic"}
"""What services ask for as the password when the user name is the key."""

_SCHEME = re.compile(r"(?:bearer|basic|token|apikey|key) +", re.IGNORECASE)

# People paste passwords with a raw @, / or #. A database's path holds no @, so there the last @ ends the login.
# In other URLs the first @ before a host ends it, and `host:8443/a@b` is a port and a path, not a login.
_DATABASE_LOGIN = re.compile(
    r"(\s*(?:postgres|mysql|mariadb)[\w+]*://[^:/]*:)((?:(?![?&]\w+=).)+)(?=@)", re.I
)
_LOGIN = re.compile(r"([^/]*//[^/:?#\s]*:)(?!\d+[/?#])(.+?)(?=@[^@/?#]*(?:[/?#]|$))")
_TOKEN_LOGIN = re.compile(r"(\s*https?://)([\w.~-]+)(?=:?@[^@:/?#]*(?::\d+)?(?:[/?#]|$))", re.I)
_CHAT_HOOK = re.compile(r"(.*(?:hooks\.slack\.com/services/\w+/\w+|discord\.com/api/webhooks/\d+)/)([\w-]+)")
_SERVICE = re.compile(r"\s*(?!https?:)(\w+)://", re.I)
"""Apprise's addresses, in which even a topic's name may be the password."""
_PARAMETER = re.compile(r"(?<=[?&;])([^=&;?#]+)=([^&#]+)")
_PATH_PART = re.compile(r"(?<=[^/][/:=])[\w.-]+(?=[/:=]|$)")
"""A piece of a path. It stops at : and =, as a secret would send those percent-encoded."""
_IN_TEXT = (
    re.compile(r"""\b([\w-]{1,60})["']?\s*[=:]\s*(?:"([^"]+)"|'([^']+)'|([^\s&;,<"'{}]+))"""),
    re.compile(r"<([\w:-]+)(?:\s[^<>]*)?>([^<>\s]+)(?=</)"),
)
_IN_ARGUMENTS = (re.compile(r"""--([\w-]+)[= ]+(?:"([^"]+)"|'([^']+)'|([^\s"'-][^\s"']*))"""),)


def replace_credentials(settings: Any, replace: Replace, model: type[BaseModel] | None = None) -> Any:
    """A copy of settings, valid or not, with each typed credential replaced. The model says where those stand."""
    if model is None:
        return _in_value("", settings, _UNDECLARED, replace)
    return _in_settings(settings, model, set(), replace)


def _in_settings(settings: Any, model: type[BaseModel], guarded: set[Role], replace: Replace) -> Any:
    fields, replaced = fields_of(model), {}
    passwords = {str(settings.get(name) or "").lower() for name in settings_with(model, Role.CREDENTIAL)}
    for name, value in settings.items():
        field = fields.get(name)
        roles = guarded | (roles_of(field) - _FOR_FORMS if field else _UNDECLARED)
        inner = model_of(field) if field else None
        if Role.USER in roles and passwords <= _NO_PASSWORD:
            replaced[name] = _in_value("api_key", value, {Role.CREDENTIAL}, replace)
        elif inner and isinstance(value, dict) and not fields_of(inner).keys().isdisjoint(value):
            replaced[name] = _in_settings(value, inner, roles & {Role.GUARDED}, replace)
        elif inner and isinstance(value, list) and all(isinstance(item, dict) for item in value):
            replaced[name] = [_in_settings(item, inner, roles & {Role.GUARDED}, replace) for item in value]
        elif Role.DATA in roles or (isinstance(value, dict | list) and not (roles or inner)):
            replaced[name] = value
        else:
            replaced[name] = _in_value(str(name), value, roles, replace)
    return replaced


def _in_value(name: str, value: Any, roles: set[Role], replace: Replace) -> Any:
    if isinstance(value, dict):
        return {key: _in_value(str(key), item, roles, replace) for key, item in value.items()}
    if isinstance(value, list):
        return [_in_value(name, item, roles, replace) for item in value]
    # A secret is text, so it takes a number's place only where that number is used as text.
    if isinstance(value, str) or (type(value) is int and roles & _TAKEN_AS_TEXT):
        replaced = _in_text(name, str(value), roles, replace)
        return value if replaced == str(value) else replaced
    return value


def _in_text(name: str, text: str, roles: set[Role], replace: Replace) -> str:
    place = Exposure.GUARDED if Role.GUARDED in roles else Exposure.SENT
    if Role.PARAMETERS in roles and OPTION.fullmatch(text):
        return text
    if Role.ADDRESS in roles or is_address(name, text):
        return replace_in_url(text, replace, place)
    is_declared = Role.CREDENTIAL in roles and text and "{{" not in text
    if is_declared or is_credential(name, text, place if roles & _SENT else Exposure.SETTING):
        scheme = found[0] if (found := _SCHEME.match(text)) else ""
        return scheme + replace(name, text.removeprefix(scheme))
    if Role.TEXT in roles:
        text = _replace_in_pairs(text, _IN_TEXT, replace)
    if Role.ARGUMENTS in roles:
        text = _replace_in_pairs(text, _IN_ARGUMENTS, replace)
    return text


def replace_in_url(url: str, replace: Replace, place: Exposure) -> str:
    def parameter(found: re.Match[str]) -> str:
        name, value = found[1], unquote_plus(found[2])
        return f"{name}={replace(name, value)}" if is_credential(name, value, place) else found[0]

    def path_part(found: re.Match[str]) -> str:
        return replace("key", found[0]) if is_key_in_path(found[0], place) else found[0]

    if place is Exposure.GUARDED and (service := _SERVICE.match(url)) and "{{" not in url:
        return replace(service[1].lower(), url.strip())
    logins = {
        "password": _DATABASE_LOGIN.match(url) or _LOGIN.match(url),
        "token": _TOKEN_LOGIN.match(url),
        "webhook": _CHAT_HOOK.match(url),
    }
    for name, found in logins.items():
        if found and "{{" not in found[2]:
            url = found[1] + replace(name, unquote(found[2])) + url[found.end() :]
            break
    address, mark, query = _PARAMETER.sub(parameter, url).partition("?")
    if address.lstrip().lower().startswith("http"):
        address = _PATH_PART.sub(path_part, address)
    return address + mark + query


def _replace_in_pairs(text: str, patterns: tuple[re.Pattern[str], ...], replace: Replace) -> str:
    """Each pattern finds a name, and then its value as the last group that matched."""

    def pair(found: re.Match[str]) -> str:
        group = found.lastindex or 0
        if OPTION.fullmatch(found[group]) or not is_credential(found[1], found[group], Exposure.SENT):
            return found[0]
        start, end = found.span(group)
        before, after = found.string[found.start() : start], found.string[end : found.end()]
        return before + replace(found[1], found[group]) + after

    for pattern in patterns:
        text = pattern.sub(pair, text)
    return text
