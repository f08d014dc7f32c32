"""Applies the `ei-metadata.json` files that a block wrote for one item."""

from collections.abc import Callable, Mapping, Sequence

from core.datasets import checklist
from core.datasets.blocks.manifest import MetadataUpdate
from core.datasets.items import as_metadata


def apply_updates(
    metadata: Mapping[str, str],
    updates: Sequence[tuple[MetadataUpdate, Sequence[str]]],
    block: str,
    scrub: Callable[[str], str],
) -> dict[str, str]:
    """Each invocation gives an update and its last lines of output. A rule that fails for any file has failed."""
    kept, added, failed = dict(metadata), dict[str, str](), dict[str, str]()
    for update, printed in updates:
        values = checklist.marked({key: scrub(value) for key, value in as_metadata(update.metadata).items()})
        kept, added = update.kept(kept), update.kept(added) | values
        for rule, reason in checklist.failures(values).items():
            failed.setdefault(rule, reason or _reason(rule, block, printed))
    rules = {rule: reason for rule, reason in failed.items() if rule != checklist.CHECK}
    for rule, reason in rules.items():
        added |= {checklist.RULE + rule: checklist.FAILED, checklist.reason_key(rule): reason}
    result = checklist.updated(kept, added)
    # A check may only repeat the mark of an earlier one.
    if checklist.CHECK in failed and not checklist.failed_rules(result):
        result = checklist.updated(
            result, {checklist.CHECK: checklist.FAILED, checklist.REASON: failed[checklist.CHECK]}
        )
    return result


def _reason(rule: str, block: str, printed: Sequence[str]) -> str:
    """The last line that names the rule, or else the last of all."""
    lines = [line for line in printed if rule.casefold() in line.casefold()] or printed
    return f"{lines[-1]} ({block})" if lines else f"failed by {block}"
