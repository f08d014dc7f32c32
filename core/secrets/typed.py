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
_KEY_VALUE = re.compile(r"(?=.*\d.*\d)[\w+/=.-]{16,}|(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9+/=.-]{8,}")
# Under any name: a long run in which letters and digits alternate, as no word, date or UUID does, or a
# prefix that issuers put on their keys.
_GENERATED = re.compile(
    r"(?=[\w+/=.:-]+$)(?:(?:.*[\W_])?(?=[A-Za-z0-9]{20})[A-Za-z]*(?:\d+[A-Za-z]+){3}"
    r"|(?:sk|rk|ghp|glpat|xox[bp]|ei)[-_][\w-]{16}|AIza[\w-]{30})",
    re.ASCII,
)
_IDENTIFIER = re.compile(r"(?:^|_)(?:ids?|uuid|hash|sha\d*|md5|digest|commit|serial)$")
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
_LONGEST_KEY = 4096
_IN_TEXT = (
    re.compile(r"""\b([\w-]{1,60})["']?\s*[=:]\s*(?:"([^"]+)"|'([^']+)'|([^\s&;,<"'{}]+))"""),
    re.compile(r"<([\w:-]+)(?:\s[^<>]*)?>([^<>\s]+)(?=</)"),
)
_IN_ARGUMENTS = (re.compile(r"""--([\w-]+)[= ]+(?:"([^"]+)"|'([^']+)'|([^\s"'-][^\s"']*))"""),)
_HOLDS_PAIRS = {"text": _IN_TEXT, "arguments": _IN_ARGUMENTS, "extraCliArguments": _IN_ARGUMENTS}
_OPTION = re.compile(r"(?i)true|false|[\d.]{1,5}|<.*>|\[.*]")
"""What a script's `--auth` or `--pad-token` is given in place of a credential."""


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
    text = str(settings)
    is_parameter = "parameters" in path and not sent
    if is_parameter and _OPTION.fullmatch(text):
        return settings
    if name in _HOLDS_PAIRS and not (sent or is_parameter):
        return _replace_in_pairs(text, _HOLDS_PAIRS[name], replace)
    if _ADDRESS_SETTING.search(words_of(name)) and ("://" in text or text.startswith("{{")):
        return replace_in_url(text, replace)
    if _is_credential(name, text, is_sent=bool(sent) or is_parameter, is_header="headers" in sent):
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
    place, mark, query = _PARAMETER.sub(parameter, url).partition("?")
    if place.lstrip().lower().startswith("http"):
        place = _PATH_PART.sub(
            lambda part: replace("key", part[0]) if _is_generated(part[0]) else part[0], place
        )
    return place + mark + query


def _replace_in_pairs(text: str, patterns: tuple[re.Pattern[str], ...], replace: Replace) -> str:
    """Each pattern finds a name, and then its value as the last group that matched."""

    def pair(found: re.Match[str]) -> str:
        group = found.lastindex or 0
        if _OPTION.fullmatch(found[group]) or not _is_credential(found[1], found[group], is_sent=True):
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


def words_of(name: str) -> str:
    """`X-Api-Key` and `apiKey` as lower-case words with underscores between."""
    return re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()).strip("_")


def _is_credential(name: str, value: str, is_sent: bool, is_header: bool = False) -> bool:
    words = words_of(name)
    if not value or "{{" in value or _NOT_SECRET.search(words):
        return False
    if _CREDENTIAL.search(words) or (is_sent and _is_generated(value) and not _IDENTIFIER.search(words)):
        return True
    # Outside a header, a bare `key` as often names a column or a sort order.
    return is_sent and words.split("_")[-1] == "key" and (is_header or bool(_KEY_VALUE.fullmatch(value)))


def _is_generated(value: str) -> bool:
    return len(value) <= _LONGEST_KEY and bool(_GENERATED.match(value))
