"""One project: its samples, what it left out, and its snapshots."""

from asyncio import to_thread
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from textual.app import ComposeResult
from textual.containers import Container

from console.tui import actions
from console.tui.dialogs.ask import Ask
from console.tui.dialogs.reader import Reader
from console.tui.dialogs.record import record_reader
from console.tui.screens.items import ask_to_remove
from console.tui.screens.view import View
from console.tui.text import muted, number
from console.tui.widgets.columns import Column
from console.tui.widgets.form import Document
from console.tui.widgets.listing import Listing
from console.tui.widgets.panel import Panel
from console.tui.widgets.questions import Question
from console.tui.widgets.records import Records
from console.tui.widgets.tabs import Tabs
from console.tui.widgets.tallies import balance
from console.tui.working import background_action
from core.operations.data import projects
from core.operations.data.projects import LeftOut, ProjectInfo, SampleInfo, SnapshotInfo
from core.words import counted, listed
from core.workspace import Workspace

if TYPE_CHECKING:
    from core.operations.running.rows import RowPage

_SHOWN = ["label", "split", "group", "item", "file", "run"]
_WORDS = Question(
    ("words",), "To find in the label, the split, the group or the item. Empty for every sample."
)
_LEFT_OUT: list[Column[LeftOut]] = [
    Column("ITEM", lambda each: each.item, most=40),
    Column("WHY", lambda each: each.reason, fills=True),
]


class ProjectContents(NamedTuple):
    project: ProjectInfo
    left_out: list[LeftOut]
    snapshots: list[SnapshotInfo]


def _record(sample: SampleInfo) -> dict[str, object]:
    first = {"label": sample.label, "split": sample.category, "group": sample.group}
    return first | {name: value for name, value in asdict(sample).items() if name != "category"}


async def ask_to_export(workspace: Workspace, project: ProjectInfo, tag: str | None = None) -> str | None:
    def export(answers: Document) -> str:
        folder = Path(answers["folder"]).expanduser().resolve()
        exported = projects.export_project(workspace, project.id, folder, tag)
        return f"Wrote {counted(exported.count, 'sample')} to {folder}"

    question = Question(("folder",), "A new folder, which later runs leave alone.", required=True)
    return await Ask(f"Export {tag or project.name}", [question], export).open()


class ProjectScreen(View[ProjectContents]):
    BINDINGS = [*actions.PROJECT, *actions.TABS]
    tabs_of = {"query": ("Samples",), "restore": ("Left out",), "diff": ("Snapshots",)}
    pause = 3.0

    def __init__(self, workspace: Workspace, project: ProjectInfo) -> None:
        super().__init__(workspace, "Data", project.name)
        self._project = project
        self._words = ""

    def body(self) -> ComposeResult:
        snapshots: list[Column[SnapshotInfo]] = [
            Column("TAG", lambda each: each.tag, fills=True),
            Column("MADE", lambda each: self.ago(each.created)),
            Column("SAMPLES", lambda each: number(each.count), right=True),
            Column("KEPT", lambda each: muted("expires") if each.expires else "for good"),
        ]
        self._samples = Records(lambda: self.zone).add_class("pane")
        self._left_out = Listing(
            "",
            _LEFT_OUT,
            key=lambda each: each,
            words=lambda each: f"{each.item} {each.reason}",
            empty="Nothing is left out.",
        )
        self._snapshots = Listing(
            "",
            snapshots,
            key=lambda each: each.tag,
            words=lambda each: each.tag,
            empty="No snapshots yet. s makes one.",
        )
        self._tabs = Tabs(
            {"Samples": self._samples, "Left out": self._left_out, "Snapshots": self._snapshots}
        )
        self._counts = Panel().add_class("detail")
        yield Container(self._tabs, self._counts, classes="split")

    def on_mount(self) -> None:
        self._samples.read_from(self._page, "The project is empty.")

    def fetch(self) -> ProjectContents:
        asked = self.workspace, self._project.id
        return ProjectContents(
            projects.get_project(*asked), projects.left_out_items(*asked), projects.list_snapshots(*asked)
        )

    def show(self, facts: ProjectContents) -> None:
        self._samples.read_again()
        self._project = project = facts.project
        self._left_out.show(facts.left_out)
        self._snapshots.show(facts.snapshots)
        self._tabs.set_counts(
            {"Samples": project.count, "Left out": len(facts.left_out), "Snapshots": len(facts.snapshots)}
        )
        self._counts.show(project.name, *balance(project))

    def on_row_table_chosen(self) -> None:
        if self._tabs.current == "Snapshots":
            self.action_diff()
        elif self._tabs.current == "Left out":
            self.app.push_screen(record_reader("Left out", asdict(self._left_out.chosen()), self.zone))
        else:
            self.app.push_screen(record_reader(self._project.name, self._samples.selected_record, self.zone))

    @background_action
    async def action_query(self) -> None:
        dialog = Ask(
            "Find samples", [_WORDS], lambda answers: {"words": ""} | answers, {"words": self._words}
        )
        if answers := await dialog.open():
            self._words = answers["words"]
            self._samples.read_from(self._page, "No sample has these words.")

    @background_action
    async def action_snapshot(self) -> None:
        selected = self._snapshots.selected if self._tabs.current == "Snapshots" else None
        questions = [
            Question(("tag",), "Such as march. It is kept for good.", required=True),
            Question(("of",), "Another snapshot to keep under this tag. Empty for the project as it is."),
        ]

        def make(answers: Document) -> str:
            made = projects.snapshot_project(
                self.workspace, self._project.id, answers["tag"], answers.get("of")
            )
            return f"{made.tag} has {counted(made.count, 'sample')}."

        if news := await Ask("Make a snapshot", questions, make, {"of": selected and selected.tag}).open():
            self.done(news)

    @background_action
    async def action_diff(self) -> None:
        tag = self._snapshots.chosen().tag
        items = asdict(await to_thread(projects.diff_project, self.workspace, self._project.id, tag))
        lines = [
            f"{len(names):,} {change}  {listed(list(dict.fromkeys(names)), 50)}"
            for change, names in items.items()
        ]
        await self.app.push_screen(Reader(f"Since {tag}", "\n".join(lines) + "\n", f"{tag}.txt"))

    @background_action
    async def action_export(self) -> None:
        tag = self._snapshots.chosen().tag if self._tabs.current == "Snapshots" else None
        if news := await ask_to_export(self.workspace, self._project, tag):
            self.done(news)

    @background_action
    async def action_remove(self) -> None:
        workspace, project = self.workspace, self._project.id
        if self._tabs.current == "Snapshots":
            tag = self._snapshots.chosen().tag
            if await self.confirm(f"Remove the snapshot {tag}?", "The files that only it has are deleted."):
                await to_thread(projects.remove_snapshot, workspace, project, tag)
                self.done(f"Removed {tag}.")
            return
        is_sample = self._tabs.current == "Samples"
        item = self._samples.selected_record.get("item") if is_sample else self._left_out.chosen().item
        chosen = await ask_to_remove(
            self, item, partial(projects.choose_items, workspace, project), "Snapshots keep their samples."
        )
        if chosen:
            count = await to_thread(projects.remove_items, workspace, project, chosen)
            self.done(f"Removed {counted(count, 'sample')}. u on the tab Left out lets an item back in.")

    @background_action
    async def action_restore(self) -> None:
        item = self._left_out.chosen().item
        await to_thread(projects.restore_items, self.workspace, self._project.id, [item])
        self.done(f"{item} can return with the next run.")

    def _page(self, offset: int, limit: int) -> "RowPage":
        from core.operations.running.rows import RowPage  # Off the screen's thread, as it loads the engine.

        found = projects.find_samples(self.workspace, self._project.id, self._words.split(), limit, offset)
        return RowPage(_SHOWN, list(map(_record, found.samples)), found.total, found.total)
