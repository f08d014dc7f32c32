"""Finds passwords and keys that were typed into settings, so that references can take their place."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, unquote_plus

from core.templates import PLACEHOLDER

Replace = Callable[[str, str], str]
"""Given what a credential is called and its value, gives the text to stand in its place."""

_CREDENTIAL = re.compile(
    r"(?:pass(?:word|wd|phrase)|secret|token|signature|authorization|credentials?|cookie"
    r"|(?:api|access|app|auth|private|secret|subscription|functions)_?key"
    r"|(?:^|_)(?:pass|pwd|sig|auth|bearer|appid))$"
)
_PAGING = re.compile(r"page|next|continuation|cursor|sync")
_URL = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)
# People paste passwords with a raw @, / or #, so a login runs to the last @ that a host follows.
_LOGIN = re.compile(r"(?<=://)(?P<user>[^/:?#\s]*):(?P<password>(?!\d+[/?#]).+?)@(?=[^@/?#]*(?:[/?#]|$))")
_TOKEN_LOGIN = re.compile(r"(?<=://)[\w.~-]{20,}(?=@)")
_PARAMETER = re.compile(r"(?<=[?&;])(?P<name>[^=&;?#]+)=(?P<value>[^&#]+)")
_CHAT_HOOK = re.compile(
    r"(hooks\.slack\.com/services/\w+/\w+/|discord(?:app)?\.com/api/webhooks/\d+/)([\w-]+)"
)
_SCHEME = re.compile(r"(?:bearer|basic|token|apikey|key) +", re.IGNORECASE)
_SHORTEST_BARE_KEY = 16

_ADDRESSES = {"url", "path", "token_url", "webhook", "alert_webhook", "endpoint_url", "base_url"}
_HOLDS_DATA = {"rows", "columns", "fields", "rules", "dictionary", "types", "rename", "paging"}


def replace_credentials(settings: Any, replace: Replace, name: str = "") -> Any:
    """A copy of a pipeline document, or any part of one, with each typed credential replaced."""
    if isinstance(settings, dict):
        skipped = _HOLDS_DATA | {"token"} if name == "login" else _HOLDS_DATA  # Where to find it, not one.
        return {
            key: value if key in skipped else replace_credentials(value, replace, str(key))
            for key, value in settings.items()
        }
    if isinstance(settings, list):
        return [replace_credentials(item, replace, name) for item in settings]
    if isinstance(settings, bool) or not isinstance(settings, str | int):
        return settings
    text = str(settings)
    if name in _ADDRESSES and (_URL.match(text) or PLACEHOLDER.match(text)):
        return replace_in_url(text, replace)
    if _is_credential(name, text):
        scheme = found[0] if (found := _SCHEME.match(text)) else ""
        return scheme + replace(name, text.removeprefix(scheme))
    return settings


def replace_in_url(url: str, replace: Replace) -> str:
    def login(found: re.Match[str]) -> str:
        if "{{" in found["password"]:
            return found[0]
        return f"{found['user']}:{replace('password', unquote(found['password']))}@"

    def parameter(found: re.Match[str]) -> str:
        value = unquote_plus(found["value"])
        if not _is_credential(found["name"], value):
            return found[0]
        return f"{found['name']}={replace(found['name'], value)}"

    url = _LOGIN.sub(login, url, count=1)
    url = _TOKEN_LOGIN.sub(lambda found: replace("token", found[0]), url, count=1)
    url = _CHAT_HOOK.sub(lambda found: found[1] + replace("webhook", found[2]), url)
    return _PARAMETER.sub(parameter, url)


def words_of(name: str) -> str:
    """`X-Api-Key` and `apiKey` as lower-case words with underscores between."""
    return re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()).strip("_")


def _is_credential(name: str, value: str) -> bool:
    if not value or "{{" in value:
        return False
    words = words_of(name)
    if words == "key" or words.endswith("_key"):
        # `key` also names columns and sort orders. Those are words; an API key is long, with digits.
        random = len(value) >= _SHORTEST_BARE_KEY and re.search(r"\d[a-zA-Z]|[a-zA-Z]\d.*\d|^\d+$", value)
        if random:
            return True
    return bool(_CREDENTIAL.search(words)) and not _PAGING.search(words)
