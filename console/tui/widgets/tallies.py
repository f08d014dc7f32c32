"""The counts of datasets and projects, as they appear beside them and in the runs that fed them."""

from collections.abc import Mapping

from rich.console import RenderableType
from rich.table import Table as Grid

from console.tui.text import facts, line, muted, number
from console.tui.theme import ACCENT, BAD, GOOD
from console.tui.widgets.plot import bar
from console.wording import growth
from core.operations.data.projects import ProjectInfo
from core.operations.values import RuleTally, RunReport
from core.words import counted

BAR = 12


def checklist(rules: Mapping[str, RuleTally]) -> Grid | None:
    grid = _grid("CHECKLIST", "PASSED", "FAILED", "")
    for name, tally in rules.items():
        share = bar(tally.passed, tally.passed + tally.failed, BAR, GOOD)
        grid.add_row(line(name), number(tally.passed), number(tally.failed, BAD), share)
    return grid if rules else None


def labels(categories: Mapping[str, Mapping[str, int]]) -> Grid | None:
    """Labels down, categories across. A label that a category lacks stands out."""
    names = sorted({label for counts in categories.values() for label in counts})
    totals = {name: sum(counts.get(name, 0) for counts in categories.values()) for name in names}
    grid = _grid("LABEL", *map(str.upper, categories), "")
    for name, total in totals.items():
        cells = [
            number(counts[name]) if name in counts else line("none", BAD) for counts in categories.values()
        ]
        grid.add_row(line(name), *cells, bar(total, max(totals.values()), BAR, ACCENT))
    return grid if names else None


def balance(project: ProjectInfo) -> list[RenderableType | None]:
    """Its counts, and whether any group is on two sides."""
    leaks = project.groups_in_two_splits
    groups = line(f"{counted(project.groups, 'group')}, {leaks:,} in two splits", BAD if leaks else "")
    return [
        labels(project.splits),
        groups if project.groups else None,
        line(project.leak, BAD) if project.leak else None,
    ]


def fed(report: RunReport) -> list[RenderableType | None]:
    """What a run did to its dataset and its project."""
    parts: list[RenderableType | None] = []
    if dataset := report.dataset:
        grown = growth(dataset.before.items, dataset.after.items, dataset.fresh, dataset.withdrawn)
        parts += [facts(("Dataset", dataset.name), ("Items", grown)), checklist(dataset.rules)]
    for project in report.projects:
        grown = growth(project.before, project.after, project.fresh, project.withdrawn, project.duplicates)
        parts += [
            facts(("Project", project.name), ("Samples", grown), ("Snapshot", project.snapshot)),
            labels(project.categories),
        ]
    return parts


def _grid(first: str, *others: str) -> Grid:
    grid = Grid.grid(padding=(0, 2))
    grid.add_column()
    for _ in others:
        grid.add_column(justify="right", no_wrap=True)
    grid.add_row(*map(muted, (first, *others)))
    return grid
