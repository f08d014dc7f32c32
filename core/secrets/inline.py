"""Finds passwords and keys that were typed into settings, so that references can take their place."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any
from urllib.parse import unquote, unquote_plus

from core.secrets.detect import OPTION, Place, is_credential, is_key_in_path, words_of

Replace = Callable[[str, str], str]
"""Given what a credential is called and its value, gives the text to stand in its place."""

_ADDRESS_SETTING = re.compile(r"(?:^|_)(?:url|path|webhook)$")
_HOLDS_DATA = {"rows", "columns", "fields", "rules", "dictionary", "types", "rename", "paging"}
_KEY_IS_API_KEY = {"geocode", "places"}
_SENT = {"headers", "params", "form", "json"}
_SENT_AS_TEXT = {"headers", "params", "form", "auth", "basic", "oauth2"}

_NO_PASSWORD = {"", "x", "api_token", "x-oauth-basic"}
"""What services ask for as the password when the user name is the key."""

_SCHEME = re.compile(r"(?:bearer|basic|token|apikey|key) +", re.IGNORECASE)

# People paste passwords with a raw @, / or #. In a database's address, where no path holds an @, all are safe
# to take. Elsewhere the first @ that a host follows ends the login, and a port followed by a path is none.
_DATABASE_LOGIN = re.compile(
    r"(\s*(?:postgres|mysql|mariadb)[\w+]*://[^:/]*:)((?:(?![?&]\w+=).)+)(?=@)", re.I
)
_LOGIN = re.compile(r"([^/]*//[^/:?#\s]*:)(?!\d+[/?#])(.+?)(?=@[^@/?#]*(?:[/?#]|$))")
_TOKEN_LOGIN = re.compile(r"(\s*https?://)([\w.~-]+)(?=:?@[^@:/?#]*(?::\d+)?(?:[/?#]|$))", re.I)
_CHAT_HOOK = re.compile(r"(.*(?:hooks\.slack\.com/services/\w+/\w+|discord\.com/api/webhooks/\d+)/)([\w-]+)")
_PARAMETER = re.compile(r"(?<=[?&;])([^=&;?#]+)=([^&#]+)")
_PATH_PART = re.compile(r"(?<=[^/][/:=])[\w.-]+(?=[/:=]|$)")
"""Without a : or an =, which a reference would send encoded."""
_IN_TEXT = (
    re.compile(r"""\b([\w-]{1,60})["']?\s*[=:]\s*(?:"([^"]+)"|'([^']+)'|([^\s&;,<"'{}]+))"""),
    re.compile(r"<([\w:-]+)(?:\s[^<>]*)?>([^<>\s]+)(?=</)"),
)
_IN_ARGUMENTS = (re.compile(r"""--([\w-]+)[= ]+(?:"([^"]+)"|'([^']+)'|([^\s"'-][^\s"']*))"""),)
_HOLDS_PAIRS = {"text": _IN_TEXT, "arguments": _IN_ARGUMENTS, "extraCliArguments": _IN_ARGUMENTS}


def replace_credentials(settings: Any, replace: Replace, path: tuple[str, ...] = ()) -> Any:
    """A copy of a pipeline document, or any part of one, with each typed credential replaced."""
    name, sent = path[-1] if path else "", _SENT.intersection(path[:-1])
    if (name in _HOLDS_DATA and not sent) or path[-2:] == ("login", "token"):
        return settings
    if isinstance(settings, dict):
        called = _known_credentials(settings, name)
        return {
            key: replace_credentials(value, replace, (*path, called.get(key, str(key))))
            for key, value in settings.items()
        }
    if isinstance(settings, list):
        return [replace_credentials(item, replace, path) for item in settings]
    # A secret is text, so it takes a number's place only where that is sent as text.
    if not isinstance(settings, str) and (type(settings) is not int or _SENT_AS_TEXT.isdisjoint(path[-2:-1])):
        return settings
    text = str(settings)
    is_parameter = "parameters" in path and not sent
    if is_parameter and OPTION.fullmatch(text):
        return settings
    place = Place.GUARDED if _is_guarded(path) else Place.SENT
    if name in _HOLDS_PAIRS and not (sent or is_parameter):
        return _replace_in_pairs(text, _HOLDS_PAIRS[name], replace)
    if _ADDRESS_SETTING.search(words_of(name)) and ("://" in text or text.startswith("{{")):
        return replace_in_url(text, replace, place)
    if is_credential(name, text, place if sent or is_parameter else Place.SETTING):
        scheme = found[0] if (found := _SCHEME.match(text)) else ""
        return scheme + replace(name, text.removeprefix(scheme))
    return settings


def _is_guarded(path: tuple[str, ...]) -> bool:
    return path[-2:-1] == ("headers",) or path[:1] == ("notify",) or ("auth", "login") in pairwise(path)


def _known_credentials(settings: dict[str, Any], name: str) -> dict[str, str]:
    """The settings that hold a key under another name."""
    if name == "basic" and str(settings.get("password") or "").lower() in _NO_PASSWORD:
        return {"user": "api_key"}
    return {"key": "api_key"} if str(settings.get("use")) in _KEY_IS_API_KEY else {}


def replace_in_url(url: str, replace: Replace, place: Place) -> str:
    def parameter(found: re.Match[str]) -> str:
        name, value = found[1], unquote_plus(found[2])
        return f"{name}={replace(name, value)}" if is_credential(name, value, place) else found[0]

    logins = {"password": _DATABASE_LOGIN.match(url) or _LOGIN.match(url)}
    logins |= {"token": _TOKEN_LOGIN.match(url), "webhook": _CHAT_HOOK.match(url)}
    for name, found in logins.items():
        if found and "{{" not in found[2]:
            url = found[1] + replace(name, unquote(found[2])) + url[found.end() :]
            break
    address, mark, query = _PARAMETER.sub(parameter, url).partition("?")
    if address.lstrip().lower().startswith("http"):
        address = _PATH_PART.sub(
            lambda part: replace("key", part[0]) if is_key_in_path(part[0], place) else part[0], address
        )
    return address + mark + query


def _replace_in_pairs(text: str, patterns: tuple[re.Pattern[str], ...], replace: Replace) -> str:
    """Each pattern finds a name, and then its value as the last group that matched."""

    def pair(found: re.Match[str]) -> str:
        group = found.lastindex or 0
        if OPTION.fullmatch(found[group]) or not is_credential(found[1], found[group], Place.SENT):
            return found[0]
        start, end = found.span(group)
        return (
            found.string[found.start() : start]
            + replace(found[1], found[group])
            + found.string[end : found.end()]
        )

    for pattern in patterns:
        text = pattern.sub(pair, text)
    return text
