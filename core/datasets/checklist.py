"""The checklist, which lies in an item's metadata.

`ei_check_RULE` is 1 or 0 for each rule, and `ei_reason_RULE` says why one failed. The mark `ei_check` follows
from them.
"""

from collections.abc import Mapping

from store.datasets import CHECK as CHECK
from store.datasets import as_number

RULE, REASON = f"{CHECK}_", "ei_reason"
PASSED, FAILED = "1", "0"
_WORDS = {"true": PASSED, "false": FAILED}

Update = Mapping[str, str | None]
"""New values for some keys of the metadata. None removes a key."""


def is_failed(metadata: Mapping[str, str]) -> bool:
    return as_number(metadata.get(CHECK, "")) == 0


def failed_rules(metadata: Mapping[str, str]) -> list[str]:
    return [rule for rule, result in _results(metadata).items() if result == 0]


def reason_key(rule: str) -> str:
    """With no rule, it is the reason of a check that failed the item and named no rule."""
    return f"{REASON}_{rule}" if rule else REASON


def failures(metadata: Mapping[str, str]) -> dict[str, str]:
    """The reason for each failed rule, which is empty if none was given."""
    found = {rule: metadata.get(reason_key(rule), "") for rule in failed_rules(metadata)}
    if is_failed(metadata) and (REASON in metadata or not found):
        found[CHECK] = metadata.get(REASON, "")
    return found


def in_words(metadata: Mapping[str, str]) -> str:
    return "; ".join(f"{rule}: {reason}" if reason else rule for rule, reason in failures(metadata).items())


def marked(metadata: dict[str, str]) -> dict[str, str]:
    """With the mark that its rules give. No later check can pass an item that an earlier one has failed."""
    checks = {
        key: _WORDS.get(value.lower(), value) for key, value in metadata.items() if key.startswith(CHECK)
    }
    if not checks:
        return metadata
    results = _results(checks)
    if 0 in results.values() or REASON in metadata:
        checks[CHECK] = FAILED
    elif results:
        checks.setdefault(CHECK, PASSED)
    return metadata | checks


def updated(metadata: Mapping[str, str], update: Update) -> dict[str, str]:
    """A rule that is tested again loses its old reason, and the mark is worked out anew."""
    outdated = {reason_key(key.removeprefix(RULE)) for key in update if key.startswith(RULE)}
    if failed_rules(metadata):
        outdated.add(CHECK)
    merged = {**{key: value for key, value in metadata.items() if key not in outdated}, **update}
    return marked({key: value for key, value in merged.items() if value is not None})


def difference(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str | None]:
    """The update that makes `after` of `before`."""
    return {key: after.get(key) for key in {**before, **after} if before.get(key) != after.get(key)}


def _results(metadata: Mapping[str, str]) -> dict[str, float | None]:
    """A key with any other value than 0 or 1, such as a score, is no rule."""
    numbers = {
        key.removeprefix(RULE): as_number(text) for key, text in metadata.items() if key.startswith(RULE)
    }
    return {rule: number for rule, number in numbers.items() if number in (0, 1)}
