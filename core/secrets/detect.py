"""Tells a credential from other text: by its name, by its looks, and by the place where it stands."""

import re
from enum import IntEnum


class Exposure(IntEnum):
    SETTING = 0
    SENT = 1
    """A parameter or a body, which mostly holds ordinary values."""
    GUARDED = 2
    """A header, a login or a webhook's address, where a fixed value is mostly there to gain entry."""


OPTION = re.compile(r"(?i)true|false|[\d.]{1,5}|<.*>|\[.*]")
"""What a script's `--auth` or `--pad-token` is given in place of a credential."""

_CREDENTIAL = re.compile(
    r"(?:pass(?:word|wd|phrase|code)|secret|token|signature|authorization|credentials?|cookie"
    r"|(?:api|access|app|auth|private|secret|subscription|functions|licen[cs]e|read|write|admin|master)_?key"
    r"|(?:client|consumer|developer|ingest(?:ion)?|insert|pass|shared|hmac|signing|application)_?key"
    r"|(?:^|_)(?:pass|pwd?|psk|jwt|sig|auth|bearer|appid))$"
)
_BOOKMARK = re.compile(r"(?:^|_)(?:page|next|continuation|cursor|sync|idempotency)(?:page)?_?(?:token|key)?$")
_IDENTIFIER = re.compile(r"(?:^|_)(?:ids?|uuid|hash|sha\d*|md5|digest|commit|serial)$")
# A secret is masked wherever it occurs, so a station's or a user's name must not be taken for one.
_DESCRIBES = re.compile(
    r"(?:^|_)(?:accept|content|cache|if|forwarded|requested)_|(?:^|_)(?:id|ids|to|from|url|uri|org|env|app)$"
    r"|(?:accept|agent|pragma|referer|origin|host|range|prefer|connection|encoding|language|locale|version|format"
    r"|type|action|method|mode|date|time|zone|units?|name|user|login|mail|client|tenant|organi[sz]ation|account"
    r"|project|workspace|database|environment|region|station|site|device|sensor|source|channel|topic|event|label"
    r"|title|tags|priority|scope|audience|realm|domain|remember|submit)$"
)
_KEY_VALUE = re.compile(r"[A-Z]{16,}|(?=.*\d.*\d)[\w+/=.-]{16,}|(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9+/=.-]{8,}")
# Under any name: a long run in which letters and digits alternate, as no word, date or UUID does, or a
# prefix that issuers put on their keys.
_GENERATED = re.compile(
    r"(?=[\w+/=.:-]+$)(?:(?:.*[\W_])?(?=[A-Za-z0-9]{20})[A-Za-z]*(?:\d+[A-Za-z]+){3}"
    r"|(?:sk|rk|ghp|glpat|xox[bp]|ei)[-_][\w-]{16}|AIza[\w-]{30})",
    re.ASCII,
)
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_ADDRESS = re.compile(r"(?:^|_)(?:url|path|webhook)$")
_LONGEST_KEY = 4096


def words_of(name: str) -> str:
    """`X-Api-Key` and `apiKey` as lower-case words with underscores between."""
    return re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()).strip("_")


def is_credential(name: str, value: str, place: Exposure) -> bool:
    words = words_of(name)
    if not value or "{{" in value or _BOOKMARK.search(words):
        return False
    if _CREDENTIAL.search(words):
        return True
    if place == Exposure.SETTING or _IDENTIFIER.search(words):
        return False
    # Outside a guarded place, a bare `key` as often names a column or a sort order.
    if words.endswith("key") and (place == Exposure.GUARDED or _KEY_VALUE.fullmatch(value)):
        return True
    unexplained = not (_DESCRIBES.search(words) or OPTION.fullmatch(value))
    return _is_generated(value) or (unexplained and (place == Exposure.GUARDED or _is_scrambled(value)))


def is_address(name: str, value: str) -> bool:
    return bool(_ADDRESS.search(words_of(name))) and ("://" in value or value.startswith("{{"))


def is_key_in_path(part: str, place: Exposure) -> bool:
    return _is_generated(part) or (place == Exposure.GUARDED and bool(_UUID.fullmatch(part)))


def _is_scrambled(value: str) -> bool:
    """Base64 of random bytes: the case changes often, and few letters stand in runs that could be words."""
    if not re.fullmatch(r"[\w+/.~-]{20,4096}={0,2}", value, re.ASCII):
        return False
    changes = len(re.findall(r"[a-z](?=[A-Z])", value))
    in_words = sum(map(len, re.findall(r"[a-z]{3,}", value)))
    return changes >= 2 and in_words < 0.45 * len(value)


def _is_generated(value: str) -> bool:
    return len(value) <= _LONGEST_KEY and bool(_GENERATED.match(value))
