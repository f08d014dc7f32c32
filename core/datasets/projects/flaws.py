"""What a project made by an earlier version may hold. No sample is moved or dropped unasked, so each is a problem."""

import shlex
from collections import defaultdict
from collections.abc import Iterable

from core.datasets.items import Lineage
from core.datasets.projects.contents import Contents
from core.datasets.waves import is_cut_short
from core.engine.context import StepRun
from core.words import counted, listed
from store.projects import SampleOffer

_DIVIDED, _CUT = "divided sources", "cut samples"


def report_divided(run: StepRun, project: str, offers: Iterable[SampleOffer]) -> None:
    """`offers` are those whose sources belong on one side."""
    sides: defaultdict[str, set[str]] = defaultdict(set)
    names = {}
    for offer in offers:
        if offer.by_split and offer.group_name is None and not offer.clash:
            source = Lineage.from_json(offer.lineage).source or offer.item
            sides[source].add(offer.category)
            names[source] = offer.item
    divided = sorted(names[source] for source, each in sides.items() if len(each) > 1)
    if not divided:
        run.problems.clear(_DIVIDED)
        return
    run.problems.report(
        _DIVIDED,
        f"{project} has samples of {counted(len(divided), 'source')} in two splits: {listed(divided, 3)}",
        f"Set `group: name`, or a group such as the speaker, on {run.node.id}. That draws the split anew. "
        "To keep it as it is, set `split_by: file`.",
        len(divided),
    )


def report_cut(run: StepRun, project: str, offers: Iterable[SampleOffer], contents: Contents) -> None:
    cut = sorted({each.item for each in offers if is_cut_short(contents.path_of(each.digest), each.file)})
    if not cut:
        run.problems.clear(_CUT)
        return
    run.problems.report(
        _CUT,
        f"{project} holds {counted(len(cut), 'recording')} cut short: {listed(cut, 3)}",
        f"Copy each again, or take it out with `pipedeck project remove {shlex.quote(project)} ITEM`.",
        len(cut),
    )
