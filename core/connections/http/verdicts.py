"""Finds the refusals that servers put inside an answer whose status says success."""

import json
import re
from typing import Annotated, Any

import jmespath
from jmespath.exceptions import JMESPathError
from pydantic import BeforeValidator

from core.connections.http.messages import BAD_KEY, Answer, Refused, excerpt_of
from core.connections.http.settings import JmesPath

_FLAGS = re.compile(r"(?:is_?)?(?:success|successful|succeeded|ok|accepted)")
_STATES = re.compile(r"status|stat|state|result|outcome")
_BAD_STATE = re.compile(
    r"(?:err|error|fail|failed|failure|denied|rejected|refused|unauthori[sz]ed|nok)\b", re.I
)
_CODES = re.compile(r"status|(?:status_?)?code")
_ERRORS = re.compile(r"err|errors?|error_?(?:message|msg|code|description)|errcode|fault")
_NO_ERROR = ("0", "ok", "none", "null", "false", "success", "no error")
_COUNTS = re.compile(r"(?:num_?)?(?:failed|failures|rejected|errors)(?:_?count)?|error_?count")
_WRAPPERS = ("data", "result", "response")
_EXPLANATIONS = re.compile(r"message|msg|details?|description|reason|title|type|request_?id|timestamp|errmsg")
_BAD_TEXT = re.compile(r"\s*(?:<\?xml[^>]*>\s*)?<?(?:err|errors?|failed|failure|denied)\b", re.I)
_BAD_ITEM = re.compile(r"error(?:$|[ :])", re.I)
_LOGIN = re.compile(r"auth|api.?key|token|credential|password|log ?in|permission|forbidden|denied", re.I)
_OVERLOAD = re.compile(r"quota|rate.?limit|too many|throttl|overload|unavailable|maintenance|try again", re.I)
_ENVELOPES = re.compile(r"_?meta(?:data)?|status|(?:response_?)?header|info")
_MESSAGES = re.compile(r"(?:status_?)?(?:message|msg)|details?|reason|note|information")
_TURNED_AWAY = re.compile(
    r"unauthori[sz]ed|not (?:authori[sz]ed|authenticated|logged in)|forbidden|(?:access|permission) denied"
    r"|authentication (?:failed|required)|please (?:log|sign) ?in|session (?:has )?expired|too many requests"
    r"|(?:quota|limit).{0,20}(?:exceeded|reached)|exceeded.{0,30}(?:quota|limit)|(?:under|for) maintenance",
    re.I,
)


def _flag_as_literal(value: object) -> object:
    return f"`{json.dumps(value)}`" if isinstance(value, bool) else value


Accept = Annotated[JmesPath, BeforeValidator(_flag_as_literal, json_schema_input_type=str | bool)]
"""A test of the answer's JSON, or else of its text."""


def accepts(test: str, answer: Answer) -> bool:
    try:
        return bool(jmespath.search(test, answer.json() if answer.is_json else answer.text))
    except JMESPathError:  # Such as the length of a field that is not there.
        return False


def check_read(answer: Answer, accept: str | None, has_rows: bool) -> None:
    if accept is None and refuses_read(answer, has_rows):
        raise refusal_within(answer, "If that is an ordinary answer, say what a good one is with `accept`.")
    if accept and not accepts(accept, answer):
        raise refusal_within(answer, f"It does not pass `accept`: {accept}")


def refuses_write(answer: Answer) -> bool:
    """Whether the platform says that it did not take all that it was sent."""
    if not answer.is_json:
        has_failed_part = answer.status == 207 and re.search(r"HTTP/1\.1 [45]", answer.text)
        return bool(has_failed_part or _BAD_TEXT.match(answer.text))
    document = answer.json()
    if _refuses(document, answer) or _refuses(_wrapped_verdict(document), answer) or _takes_none(document):
        return True
    return any(_refuses_item(item, answer) for item in longest_list(document))


def refused_items(answer: Answer, count: int) -> dict[int, Any]:
    """By their places in a batch of `count`, the refusals of an answer that has one result for each item."""
    items = longest_list(answer.json()) if answer.is_json else []
    if len(items) != count:
        return {}
    return {place: item for place, item in enumerate(items) if _refuses_item(item, answer)}


def takes_part(answer: Answer) -> bool:
    """Whether a refusal concerns only some items of a batch, as in {"accepted": 98, "failed": 2}."""
    document = answer.json() if answer.is_json else None
    fields = _wrapped_verdict(document) | _lowered(document)
    counts = [value for name, value in fields.items() if _COUNTS.fullmatch(name) and type(value) is int]
    return answer.status == 207 or any(counts)


def refuses_read(answer: Answer, has_rows: bool) -> bool:
    """Beside rows, a field such as `status` or `errors` may describe a device, so only a plain no counts."""
    fields = _lowered(answer.json() if answer.is_json else None)
    refusals = [name for name, value in fields.items() if _is_refusal(name, value)]
    if not has_rows:
        return bool(refusals) or answer.status == 202 or _excuses_no_rows(fields)
    if not refusals:
        return False
    is_partial_graphql = "data" in fields and isinstance(fields.get("errors"), list) and "errors" in refusals
    says_no = any(name in ("success", "ok") for name in refusals) and not fields.keys() & {"id", "time"}
    about_a_row = [name for name in fields if not _is_envelope(name)]
    return is_partial_graphql or says_no or not about_a_row


def is_error_record(record: Any) -> bool:
    return any(_is_refusal(name, value) for name, value in _lowered(record).items())


def _excuses_no_rows(fields: dict[str, Any]) -> bool:
    """As in {"data": [], "message": "Invalid key"}, or with the verdict one level down, under `meta`."""
    envelopes = [_lowered(value) for name, value in fields.items() if _ENVELOPES.fullmatch(name)]
    messages = [
        value
        for each in (fields, *envelopes)
        for name, value in each.items()
        if _MESSAGES.fullmatch(name) and isinstance(value, str)
    ]
    is_turned_away = any(BAD_KEY.search(text) or _TURNED_AWAY.search(text) for text in messages)
    return is_turned_away or any(map(is_error_record, envelopes))


def refusal_within(answer: Answer, hint: str) -> Refused:
    """Such a refusal has no status to go by, so its words say whether the server or the request is to blame."""
    cause, said = None, _refusing_words(answer)
    if _OVERLOAD.search(said):
        cause = answer.request.host_cause
    elif _LOGIN.search(said):
        cause = answer.request.login_cause
    return Refused(answer, f"{answer.place} answered {answer.status} with a refusal: {said}", hint, cause)


def _refusing_words(answer: Answer) -> str:
    """In a long answer the refusal may follow the rows."""
    if answer.excerpt.endswith("…") and answer.is_json and is_error_record(document := answer.json()):
        envelope = {name: value for name, value in document.items() if _is_envelope(name.lower())}
        return excerpt_of(json.dumps(envelope, ensure_ascii=False))
    return answer.excerpt


def _wrapped_verdict(document: Any) -> dict[str, Any]:
    """The flags and counts one level down. A `status` there may be that of the device which was written to."""
    inner = (_lowered(_lowered(document).get(wrapper)) for wrapper in _WRAPPERS)
    return {
        name: value
        for fields in inner
        for name, value in fields.items()
        if _FLAGS.fullmatch(name) or _COUNTS.fullmatch(name)
    }


def _takes_none(document: Any) -> bool:
    """As in {"accepted": 0}. Another count, such as that of duplicates, may account for the rows."""
    numbers = {name: value for name, value in _lowered(document).items() if type(value) is int}
    return "accepted" in numbers and not any(numbers.values())


def _is_envelope(name: str) -> bool:
    return any(kind.fullmatch(name) for kind in (_FLAGS, _STATES, _CODES, _ERRORS, _EXPLANATIONS))


def _refuses(document: Any, answer: Answer) -> bool:
    """A platform may echo a row that has a column such as `error`, which is no refusal."""
    if isinstance(document, str):
        return bool(_BAD_TEXT.match(document))
    if not isinstance(document, dict):
        return False
    for name, value in document.items():
        is_count = bool(_COUNTS.fullmatch(name.lower())) and type(value) in (int, list) and bool(value)
        if is_count or _is_refusal(name.lower(), value):
            field = json.dumps({name: value}, separators=(",", ":"))[1:-1].removesuffix(".0")
            if field.encode() not in (answer.request.content or b""):
                return True
    return False


def _refuses_item(item: Any, answer: Answer) -> bool:
    """Elasticsearch wraps each result in the name of its action, as in {"index": {"status": 400}}."""
    if not isinstance(item, dict):
        return isinstance(item, str) and bool(_BAD_ITEM.match(item)) and not _is_echo(item, answer)
    wrapped = list(item.values()) if len(item) == 1 else []
    return any(_refuses(each, answer) for each in [item, *wrapped] if isinstance(each, dict))


def _is_echo(item: str, answer: Answer) -> bool:
    return json.dumps(item).encode() in (answer.request.content or b"")


def _is_refusal(name: str, value: Any) -> bool:
    if _FLAGS.fullmatch(name):
        return value is False or str(value).lower() == "false"
    if _ERRORS.fullmatch(name):
        if isinstance(value, dict):  # As in {"count": 0}.
            return any(value.values())
        return bool(value) and not isinstance(value, float) and str(value).lower() not in _NO_ERROR
    if _CODES.fullmatch(name) and type(value) is int:
        return 400 <= value < 600
    return bool(_STATES.fullmatch(name) and isinstance(value, str) and _BAD_STATE.match(value))


def longest_list(document: Any) -> list[Any]:
    """The longest list of results, at the top of the answer or one level down."""
    candidates = [document, *_lowered(document).values()]
    return max((each for each in candidates if isinstance(each, list)), key=len, default=[])


def _lowered(document: Any) -> dict[str, Any]:
    return {name.lower(): value for name, value in document.items()} if isinstance(document, dict) else {}
