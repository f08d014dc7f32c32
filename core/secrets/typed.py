"""Finds passwords and keys that were typed into settings, so that references can take their place."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, unquote_plus

Replace = Callable[[str, str], str]
"""Given what a credential is called and its value, gives the text to stand in its place."""

_ADDRESS_SETTING = re.compile(r"(?:^|_)(?:url|path|webhook)$")
_HOLDS_DATA = {"rows", "columns", "fields", "rules", "dictionary", "types", "rename", "paging"}
_KEY_IS_API_KEY = {"geocode", "places"}
_SENT = {"headers", "params", "form", "json"}
_SENT_AS_TEXT = {"headers", "params", "form", "auth", "basic", "oauth2"}

_CREDENTIAL = re.compile(
    r"(?:pass(?:word|wd|phrase)|secret|token|signature|authorization|credentials?|cookie"
    r"|(?:api|access|app|auth|private|secret|subscription|functions)_?key"
    r"|(?:^|_)(?:pass|pwd|sig|auth|bearer|appid))$"
)
_NOT_SECRET = re.compile(r"page|next|continuation|cursor|sync|idempotency")
_RANDOM = re.compile(r"(?=.*\d.*\d)[\w+/=.-]{16,}")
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


def replace_credentials(settings: Any, replace: Replace, path: tuple[str, ...] = ()) -> Any:
    """A copy of a pipeline document, or any part of one, with each typed credential replaced."""
    name, sent = path[-1] if path else "", _SENT.intersection(path[:-1])
    if (name in _HOLDS_DATA and not sent) or path[-2:] == ("login", "token"):
        return settings
    if isinstance(settings, dict):
        called = {"key": "api_key"} if str(settings.get("use")) in _KEY_IS_API_KEY else {}
        return {
            key: replace_credentials(value, replace, (*path, called.get(key, str(key))))
            for key, value in settings.items()
        }
    if isinstance(settings, list):
        return [replace_credentials(item, replace, path) for item in settings]
    # A secret is text, so it takes a number's place only where that is sent as text.
    if not isinstance(settings, str) and (type(settings) is not int or _SENT_AS_TEXT.isdisjoint(path[-2:-1])):
        return settings
    # A block's parameter goes on its command line, where no secret may, unless it is an environment variable.
    if "parameters" in path and not sent and not name.isupper():
        return settings
    text = str(settings)
    if _ADDRESS_SETTING.search(words_of(name)) and ("://" in text or text.startswith("{{")):
        return replace_in_url(text, replace)
    if _is_credential(name, text, is_sent=bool(sent), is_header="headers" in sent):
        scheme = found[0] if (found := _SCHEME.match(text)) else ""
        return scheme + replace(name, text.removeprefix(scheme))
    return settings


def replace_in_url(url: str, replace: Replace) -> str:
    def parameter(found: re.Match[str]) -> str:
        name, value = found[1], unquote_plus(found[2])
        return f"{name}={replace(name, value)}" if _is_credential(name, value, is_sent=True) else found[0]

    places = {"password": _DATABASE_LOGIN.match(url) or _LOGIN.match(url)}
    places |= {"token": _TOKEN_LOGIN.match(url), "webhook": _CHAT_HOOK.match(url)}
    for name, found in places.items():
        if found and "{{" not in found[2]:
            url = found[1] + replace(name, unquote(found[2])) + url[found.end() :]
            break
    return _PARAMETER.sub(parameter, url)


def words_of(name: str) -> str:
    """`X-Api-Key` and `apiKey` as lower-case words with underscores between."""
    return re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()).strip("_")


def _is_credential(name: str, value: str, is_sent: bool, is_header: bool = False) -> bool:
    words = words_of(name)
    if not value or "{{" in value or _NOT_SECRET.search(words):
        return False
    if _CREDENTIAL.search(words):
        return True
    # Outside a header, a bare `key` as often names a column or a sort order.
    return is_sent and words.split("_")[-1] == "key" and (is_header or bool(_RANDOM.fullmatch(value)))
