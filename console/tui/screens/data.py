"""Datasets, projects and blocks."""

import shlex
from asyncio import to_thread
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from textual.app import ComposeResult
from textual.containers import Container

from console.tui import actions
from console.tui.dialogs.ask import Ask, confirm_by_name
from console.tui.screens.block_run import BlockRunScreen, ask_for_trial, show_as_step
from console.tui.screens.items import ItemsScreen
from console.tui.screens.project import ProjectScreen, ask_to_export
from console.tui.screens.view import View
from console.tui.text import facts, line, muted, number, paragraph
from console.tui.theme import BAD, GOOD
from console.tui.widgets.columns import Column
from console.tui.widgets.form import Document
from console.tui.widgets.listing import Listing
from console.tui.widgets.panel import Panel
from console.tui.widgets.questions import Question
from console.tui.widgets.tabs import Tabs
from console.tui.widgets.tallies import balance, checklist
from console.tui.working import background_action
from core.operations.data import blocks, datasets, projects
from core.operations.data.blocks import BlockInfo
from core.operations.data.datasets import DatasetInfo
from core.operations.data.projects import ProjectInfo
from core.words import counted
from core.workspace import Workspace

Holdings = tuple[list[DatasetInfo], list[ProjectInfo], list[BlockInfo]]

_DATASETS: list[Column[DatasetInfo]] = [
    Column("DATASET", lambda dataset: dataset.name, fills=True),
    Column("HOLDS", lambda dataset: muted(dataset.kind)),
    Column("COUNT", lambda dataset: number(dataset.count), right=True),
    Column("PASSED", lambda dataset: number(dataset.passed, GOOD), right=True),
    Column("FAILED", lambda dataset: number(dataset.failed, BAD), right=True),
]
_PROJECTS: list[Column[ProjectInfo]] = [
    Column("ID", lambda project: muted(project.id), right=True),
    Column("PROJECT", lambda project: project.name, fills=True),
    Column("SAMPLES", lambda project: number(project.count), right=True),
]
_BLOCKS: list[Column[BlockInfo]] = [
    Column("ID", lambda block: muted(block.id), right=True),
    Column("BLOCK", lambda block: block.name),
    Column("MODE", lambda block: muted(block.mode or "–")),
    Column(
        "", lambda block: line(f"✗ {block.problem}", BAD) if block.problem else block.description, fills=True
    ),
]
_NEW_ITEM = [
    Question(("dataset",), "It is made if it does not exist.", required=True),
    Question(("path",), "A file or a folder, which becomes one item.", required=True),
]
_NEW_BLOCK = [
    Question(("path",), "The block's folder, or a single script.", required=True),
    Question(("name",), "By default the folder's or the script's name."),
    Question(("command",), "What to run, if it cannot be told from the folder."),
    Question(("interpreter",), "The program that runs its script, such as a virtual environment's python."),
    Question(
        ("uses",),
        "Files whose change is a change to the block, besides those that its script names.",
        frozenset({"array"}),
    ),
]


class DataScreen(View[Holdings]):
    BINDINGS = [*actions.DATA, *actions.TABS]
    tabs_of = {
        "add": ("Datasets", "Blocks"),
        "export": ("Projects",),
        "copy_step": ("Blocks",),
        "run_block": ("Blocks",),
    }
    pause = 3.0

    def body(self) -> ComposeResult:
        self._datasets = _named(_DATASETS, "No datasets yet. a adds a file, and write_dataset feeds one.")
        self._projects = _named(_PROJECTS, "No projects yet. The step write_project makes one.")
        self._blocks = _named(_BLOCKS, "No blocks yet. a registers one of your scripts.")
        self._tabs = Tabs({"Datasets": self._datasets, "Projects": self._projects, "Blocks": self._blocks})
        self._detail = Panel().add_class("detail")
        yield Container(self._tabs, self._detail, classes="split even")

    def fetch(self) -> Holdings:
        workspace = self.workspace
        return (
            datasets.list_datasets(workspace),
            projects.list_projects(workspace),
            blocks.list_blocks(workspace),
        )

    def show(self, facts: Holdings) -> None:
        self._datasets.show(facts[0])
        self._projects.show(facts[1])
        self._blocks.show(facts[2])
        self._tabs.set_counts({"Datasets": len(facts[0]), "Projects": len(facts[1]), "Blocks": len(facts[2])})
        self._describe()

    def on_row_table_moved(self) -> None:
        self._describe()

    def on_tabs_switched(self) -> None:
        self._describe()

    def on_row_table_chosen(self) -> None:
        if self._tabs.current == "Datasets":
            self.app.push_screen(ItemsScreen(self.workspace, self._datasets.chosen()))
        elif self._tabs.current == "Projects":
            self.app.push_screen(ProjectScreen(self.workspace, self._projects.chosen()))
        else:
            self.action_copy_step()

    @background_action
    async def action_add(self) -> None:
        if self._tabs.current == "Blocks":
            dialog = Ask("Register a block", _NEW_BLOCK, self._add_block)
        else:
            selected = self._datasets.selected
            dialog = Ask(
                "Add an item", _NEW_ITEM, self._add_item, {"dataset": selected.name} if selected else {}
            )
        if news := await dialog.open():
            self.done(news)

    @background_action
    async def action_copy_step(self) -> None:
        await show_as_step(self, self._blocks.chosen().name)

    @background_action
    async def action_run_block(self) -> None:
        block = self._blocks.chosen()
        if trial := await ask_for_trial(self.workspace, block):
            await self.app.push_screen(BlockRunScreen(self.workspace, block.name, trial))

    @background_action
    async def action_remove(self) -> None:
        remove: Callable[[Workspace, str], None]
        again = "A pipeline that feeds it makes it anew."
        if self._tabs.current == "Datasets":
            name, remove = self._datasets.chosen().name, datasets.remove_dataset
            agreed = await confirm_by_name("Remove", name, f"All that it holds is deleted. {again}")
        elif self._tabs.current == "Projects":
            name, remove = self._projects.chosen().name, projects.remove_project
            agreed = await confirm_by_name("Remove", name, f"Its samples and snapshots are deleted. {again}")
        else:
            name, remove = self._blocks.chosen().name, blocks.remove_block
            agreed = await self.confirm(
                f"Remove the block {name}?", "Pipelines that use it will fail. Its folder stays."
            )
        if agreed:
            await to_thread(remove, self.workspace, name)
            self.done(f"Removed {name}.")

    @background_action
    async def action_export(self) -> None:
        if news := await ask_to_export(self.workspace, self._projects.chosen()):
            self.done(news)

    def _add_item(self, answers: Document) -> str:
        added = datasets.add_items(self.workspace, answers["dataset"], [Path(answers["path"]).expanduser()])
        return f"{answers['dataset']}: {added.new} new, {added.changed} changed."

    def _add_block(self, answers: Document) -> str:
        command = [answers["command"]] if "command" in answers else []
        block = blocks.add_block(
            self.workspace,
            Path(answers["path"]),
            answers.get("name"),
            command=command,
            interpreter=answers.get("interpreter"),
            uses=answers.get("uses", ()),
        )
        return f"Registered the block {block.name}."

    def _describe(self) -> None:
        lists: dict[str, Listing[Any]] = {
            "Datasets": self._datasets,
            "Projects": self._projects,
            "Blocks": self._blocks,
        }
        selected = lists[self._tabs.current].selected
        self._detail.display = selected is not None
        match selected:
            case DatasetInfo():
                size = facts(
                    ("Holds", counted(selected.count, selected.kind)), ("Made", self.when(selected.created))
                )
                self._detail.show(selected.name, size, checklist(selected.rules))
            case ProjectInfo():
                self._detail.show(selected.name, *balance(selected))
            case BlockInfo():
                about = facts(
                    ("Folder", selected.folder),
                    ("Command", shlex.join(selected.command)),
                    (
                        "Parameters",
                        "\n".join(f"{name} = {value}" for name, value in selected.parameters.items()),
                    ),
                    ("Secrets", ", ".join(selected.secrets)),
                )
                self._detail.show(selected.name, paragraph(selected.problem or selected.description), about)


Named = TypeVar("Named", DatasetInfo, ProjectInfo, BlockInfo)


def _named(columns: list[Column[Named]], empty: str) -> Listing[Named]:
    return Listing("", columns, key=lambda row: row.name, words=lambda row: row.name, empty=empty)
