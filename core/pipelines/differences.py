"""What differs between two versions of a pipeline."""

from collections.abc import Iterator

from core.pipelines.definition import Document


def differences(old: Document, new: Document) -> Iterator[str]:
    yield from (key for key in old | new if key != "steps" and old.get(key) != new.get(key))
    before, after = ({step["id"]: step for step in document["steps"]} for document in (old, new))
    for step in after | before:
        if step not in before or step not in after:
            yield f"{'added' if step in after else 'removed'} {step}"
        elif before[step] != after[step]:
            yield f"step {step}"
    if before == after and list(before) != list(after):
        yield "the order of steps"
