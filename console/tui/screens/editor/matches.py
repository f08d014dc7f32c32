"""What the selected step's settings find in a sample, as they are typed."""

from rich.console import Group
from rich.table import Table as Grid
from rich.text import Text
from textual.widgets import Static

from console.tui.dialogs.picker import Picker
from console.tui.text import joined, line, muted, paragraph
from console.tui.theme import BAD, GOOD, WARN
from console.tui.widgets.columns import Column
from core.operations.running.probing import Finding, Probe

_LONGEST_SAMPLE = 100
_OFFERS_SHOWN = 3


class Matches(Static):
    DEFAULT_CSS = "Matches { display: none; height: auto; max-height: 50%; border-top: solid $primary; }"

    probe: Probe | None = None

    def show(self, probe: Probe | None) -> None:
        self.probe = probe
        self.display = probe is None or bool(probe.findings or probe.warning)
        self.border_title = line("Ctrl+G chooses the records" if probe and probe.offers else "Matches")
        if probe is None:
            self.update(muted("They show after one preview (Ctrl+N)."))
            return
        grid = Grid.grid(padding=(0, 2), expand=True)
        grid.add_column(no_wrap=True, max_width=28)
        grid.add_column(no_wrap=True)
        grid.add_column(no_wrap=True, ratio=1)
        for finding in probe.findings:
            grid.add_row(line(finding.name), _count(finding), _samples(finding))
        for offer in probe.offers[:_OFFERS_SHOWN]:
            grid.add_row(muted(f"or {offer.name}"), muted(offer.count), _samples(offer))
        self.update(Group(paragraph(probe.warning, WARN), grid) if probe.warning else grid)


async def pick_offer(probe: Probe) -> Finding | None:
    columns: list[Column[Finding]] = [
        Column("", lambda offer: offer.name),
        Column("", _count),
        Column("", _samples, fills=True),
    ]
    return await Picker(
        f"Choose the {probe.offers_for}", probe.offers, columns, lambda offer: offer.name
    ).open()


def _count(finding: Finding) -> Text:
    return line(f"✗ {finding.count}", BAD) if finding.is_amiss else line(finding.count, GOOD)


def _samples(finding: Finding) -> Text:
    return joined((muted(sample[:_LONGEST_SAMPLE]) for sample in finding.samples), " · ")
