"""The spellings of a time, as regular expressions whose groups name its parts."""

import re

_CLOCK = (
    r"(?P<H>\d\d?)(?:[:.h ]?(?P<M>\d\d)(?:[:. ]?(?P<S>\d\d)(?:[.,:](?P<f>\d+))?)?)?"
    r"(?: *(?P<p>[ap])(?:\.? ?m\.?)?| uhr)?"
)
_ZONE = r"z|utc|gmt|(?:utc|gmt)?[+-]\d\d?(?::?\d\d)?"
_ZONE_NAME = (
    r"(?P<zone>(?-i:[A-Z]{3,5}(?:/[A-Z]{3,5})?)|[a-z]+/[\w/+-]+|(?:utc|gmt) ?[+-][\d:]+"
    r"|[a-z. ]+ (?:standard|daylight|summer) time)"
)
_ENDING = rf" ?(?P<z>{_ZONE})?(?:(?: [\[(]?|[\[(]){_ZONE_NAME}[\])]?)?$"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"

SPELLED = (
    rf"(?i)^{_WEEKDAY}(?P<first>\d{{1,4}}|\pL{{3,10}})(?:st|nd|rd|th)?(?P<gap>[-/. ])[ ]*"
    r"(?P<second>\d\d?|\pL{3,10})(?:st|nd|rd|th)?[-/., ]+(?P<third>\d{1,4})\.?"
    rf"(?:[t ,_-]+{_CLOCK})?{_ENDING}"
)
"""A date in three parts whose order is still open, and perhaps a time of day."""

COMPACT = (
    r"(?i)^(?P<Y>(?:19|20)\d\d)(?P<m>[01]\d)(?P<d>[0-3]\d)"
    rf"(?:[t _:-]?(?P<H>\d\d)(?::?(?P<M>\d\d)(?::?(?P<S>\d\d)(?:[.,](?P<f>\d+))?)?)?)?{_ENDING}"
)

RESPELLINGS = {
    r"^(\d{4}-\S+)/(?:\d{4}-|P)\S+$": r"\1",  # A period is known by its start.
    r"^(\d\d):(\d\d):(\d{4})": r"\1/\2/\3",
    r"^(\d{4}):(\d\d):(\d\d)": r"\1/\2/\3",
    r"^(\d\d?:\d\d[\d:.]*(?: [AP]M)?),? +(\d+[-./]\w+[-./]\d+)$": r"\2 \1",
    r"^(\d{4})年(\d\d?)月(\d\d?)日 ?": r"\1-\2-\3 ",
    r"^[A-Za-z]{3} ([A-Za-z]{3} +\d\d?) (\d\d:.*) (\d{4})$": r"\1 \3 \2",  # Thu Oct 11 12:14:00 CST 2012
}
"""Rarer spellings, and how to write each as one that `SPELLED` knows."""

EPOCHS = {"unix": 10**6, "unix_ms": 10**3, "unix_us": 1, "unix_ns": 1e-3}
"""Times that are counts, with the microseconds in one unit."""
WALL_EPOCHS = {"unix_local": 10**6, "unix_ms_local": 10**3, "excel": 86_400 * 10**6}
"""Counts that follow a local clock."""
COUNT_SINCE = re.compile(
    r"\b(?P<unit>ms|milliseconds?|s|secs?|seconds?|min(?:ute)?s?|h|hours?|days?) since (?P<start>\d[^()\[\]]{5,})",
    re.I,
)
ORDERS = ("dmy", "mdy", "ymd")
_NAMED_FORMATS = ("iso", *ORDERS, *EPOCHS, *WALL_EPOCHS)

_DIRECTIVES = {
    "Y": r"(?P<Y>\d{4})",
    "y": r"(?P<Y>\d\d)",
    "m": r"(?P<m>\d\d?)",
    "b": r"(?P<m>\pL{3,10})",
    "B": r"(?P<m>\pL{3,10})",
    "d": r"(?P<d>\d\d?)",
    "j": r"(?P<j>\d{1,3})",
    "H": r"(?P<H>\d\d?)",
    "I": r"(?P<H>\d\d?)",
    "M": r"(?P<M>\d\d?)",
    "S": r"(?P<S>\d\d?)",
    "f": r"(?P<f>\d+)",
    "p": r"(?P<p>[ap])\.?m\.?",
    "z": rf"(?P<z>{_ZONE})",
    "Z": rf"(?:(?P<z>{_ZONE})|{_ZONE_NAME})",
    "a": "[a-z]+",
    "A": "[a-z]+",
    "%": "%",
}


def microseconds_in(unit: str) -> int:
    word = unit.lower()
    if word.startswith(("ms", "milli")):
        return 1000
    return {"s": 1, "m": 60, "h": 3600, "d": 86_400}[word[0]] * 10**6


def pattern_of(time_format: str) -> str:
    """Translate a strptime pattern. Arrow's own strptime knows no fractions, and differs between systems."""
    expanded = time_format.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S").replace("%-", "%")

    def translate(found: re.Match[str]) -> str:
        if found[1] is None:
            # The columns of a time are joined by spaces, whatever the pattern has between its parts.
            return " +" if found[0].isspace() else f"(?:{re.escape(found[0])}| )"
        if found[1] not in _DIRECTIVES:
            raise ValueError(
                f"has {found[0]}, which is not one of {' '.join(f'%{key}' for key in _DIRECTIVES)}"
            )
        return _DIRECTIVES[found[1]]

    pattern = re.sub(r"%(.)|\s+|.", translate, expanded).replace(
        r"(?P<H>\d\d?)(?P<M>\d\d?)", r"(?P<H>\d\d?)(?P<M>\d\d)"
    )
    parts = re.findall(r"\?P<(\w)>", pattern)
    if len(set(parts)) < len(parts) or not ({"Y", "m"} <= set(parts) or {"Y", "j"} <= set(parts)):
        names = ", ".join(_NAMED_FORMATS)
        raise ValueError(
            f"should be a pattern with one whole date, such as '%d/%m/%Y %H:%M', or one of {names}"
        )
    return f"(?i)^{pattern}$"


def checked_format(time_format: str) -> str:
    if time_format == "%s":
        return "unix"
    if time_format.lower() in _NAMED_FORMATS:
        return time_format.lower()
    if not COUNT_SINCE.fullmatch(time_format):
        pattern_of(time_format)
    return time_format
