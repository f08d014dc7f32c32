"""The step that runs a registered script."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, suppress
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import Annotated, Any

from pydantic import Field

from core.datasets.blocks.invocation import Invocation
from core.datasets.blocks.jobs import Bench
from core.datasets.blocks.later_steps import LaterSteps
from core.datasets.blocks.log import ItemLog
from core.datasets.blocks.manifest import BlockMode
from core.datasets.blocks.parameters import settle_parameters
from core.datasets.blocks.processes import Processes, Surroundings, processes_in, run_all
from core.datasets.blocks.registry import find_registered, load_block
from core.datasets.blocks.results import StepFolder
from core.datasets.blocks.run import BlockRun, Inputs
from core.datasets.filters import names_dataset, parse_filter
from core.datasets.item_rows import (
    Filter,
    PathFilter,
    filters_select,
    item_table,
    items_in,
    paths_by_dataset,
)
from core.datasets.items import digest_of
from core.datasets.selection import narrow, select
from core.durations import Duration
from core.engine.assignment import Node
from core.engine.context import Mode, StepRun
from core.engine.settings import Settings
from core.engine.state import Kind
from core.engine.step import Follower, Stage
from core.engine.traits import Input, KeyRule, Needs, Repeat, Traits
from core.errors import PipedeckError
from core.roles import Role
from core.tables.spool import Spool
from core.tables.table import Table
from core.words import listed
from core.workspace import Workspace

_LAST_SUCCESS = "last_success"
"""The kind of state that has when the step last began work that it finished."""


class Upload(Settings):
    category: str = Field(description="Passed as --upload-category.")
    label: str = Field("", description="Passed as --upload-label.")


class Block(Follower):
    """Run a script, registered with `pipedeck block add`, on each file or item, or just once.

    It starts when every step before it has finished. An item is processed again only if it or the block has
    changed. One that fails is a reject, and is tried again on the next run.
    """

    block: Annotated[str, Role.BLOCK] = Field(description="The block's name or number.")
    filter: Filter = Field(
        "",
        description="Which items to take. If it names a dataset, they come from there, not from the input.",
    )
    path_filters: list[PathFilter] = Field([], description="Take the files of datasets by their paths.")
    parameters: Annotated[dict[str, Any], Role.PARAMETERS] = Field(
        {}, description="Values for the block's parameters."
    )
    arguments: Annotated[str, Role.ARGUMENTS] = Field(
        "", description="More words for the command line, quoted as in a shell."
    )
    secrets_in_arguments: bool = Field(
        False, description="Allow secrets on the command line, which every user of the machine can read."
    )
    parallel: int = Field(1, ge=1, le=256, description="How many invocations run at once.")
    item_timeout: Duration = Field(
        timedelta(hours=8), description="The longest that one invocation may take."
    )
    keep_input: bool | None = Field(
        None,
        description="Pass an item's own files on with the output. By default that is done only if the block "
        "wrote metadata and no file, as a check does.",
    )
    upload: Upload | None = Field(None, description="What to tell the block about the project that it feeds.")

    def wires(self, previous: str | None) -> list[Input]:
        selects = self.path_filters or (self.filter and names_dataset(parse_filter(self.filter)))
        return [] if selects and not self.input else super().wires(previous)

    def wire(self, step: str) -> Input:
        return Input(step, Needs.CHANGED_ROWS_AT_ONCE)

    @property
    def traits(self) -> Traits:
        return Traits(
            address=self.block,
            key=KeyRule.MAKES,
            selects_from=lambda dataset: filters_select(dataset, self.filter, self.path_filters),
            is_costly=True,
            on_repeat=Repeat.MERGES,
            in_workspace=True,
            waits_for_all=True,
        )

    def check(self, workspace: Workspace) -> None:
        self.invocation(workspace, reveal=str)

    def start(self, run: StepRun) -> Stage:
        return _BlockStage(self, run)

    def invocation(self, workspace: Workspace, reveal: Callable[[str], str]) -> Invocation:
        block = load_block(find_registered(workspace, self.block))
        upload = self.upload.model_dump(exclude_defaults=True) if self.upload else {}
        words = tuple(word for name, value in upload.items() for word in (f"--upload-{name}", value))
        invocation = Invocation(
            block, settle_parameters(block, self.parameters), reveal, self.arguments, words
        )
        if not self.secrets_in_arguments and (shown := sorted(invocation.secrets_in_arguments)):
            raise PipedeckError(
                f"The secret {listed(shown)} would be on the command line of {block.name}, which every user "
                "of this machine can read.",
                "Register the block with --secret NAME, and read that variable in the script. If it is no "
                "secret, or the machine has no other user, set `secrets_in_arguments: true` on the step.",
            )
        return invocation

    def fingerprint(self, invocation: Invocation) -> str:
        return digest_of(invocation.fingerprint(), self.keep_input)


class _BlockStage(Stage):
    def __init__(self, step: Block, run: StepRun) -> None:
        self._step, self._run = step, run
        self._condition = parse_filter(step.filter) if step.filter else None
        self._invocation = step.invocation(run.workspace, self._reveal)
        self._block = block = self._invocation.block
        run.log.notes["block"] = {
            "id": block.id,
            "name": block.name,
            "mode": block.mode,
            "parallel": step.parallel,
        }

    def finish(self, held: Mapping[str, Spool]) -> Iterator[Table]:
        # Not the run's end: a script that fetches all since then would miss what came in between.
        began = self._run.now()
        yield from self._output(held)
        self._run.state[_LAST_SUCCESS]["began"] = began.timestamp()

    def _output(self, held: Mapping[str, Spool]) -> Iterator[Table]:
        tables = (table for spool in held.values() for table in spool.tables())
        if self._run.mode is Mode.PREVIEW:
            self._run.log.notes["skipped"] = True
            self._run.log.info("a dry run starts no block, so the items are passed on as they are")
        if self._block.mode == BlockMode.STANDALONE:
            if self._run.mode is not Mode.PREVIEW:
                self._run_alone()
            yield from tables
            return
        inputs = self._arriving(tables) if held else self._selected()
        if self._run.mode is Mode.PREVIEW:
            yield item_table(inputs.values())
            return
        with self._processes() as processes:
            later = LaterSteps(self._run, self._fingerprint_of)
            work = BlockRun(self._run, self._bench(processes), self._step.parallel, later)
            leftovers = self._narrowed(work.leftovers(inputs)) if held else {}
            inputs = {name: row for name, row in leftovers.items() if row[0].files} | inputs
            yield from work.process(inputs, arrived=bool(held))

    def _fingerprint_of(self, node: Node) -> str | None:
        if isinstance(step := node.step, Block):
            with suppress(PipedeckError):  # That step reports its own fault.
                return step.fingerprint(step.invocation(self._run.workspace, self._reveal))
        return None

    def _arriving(self, tables: Iterator[Table]) -> Inputs:
        """Of two rows for one item, such as a retry and the file's new version, the later counts."""
        rows = {row[0].name: row for table in tables for row in items_in(table, self._run)}
        delivered = self._run.state[Kind.ITEM]
        # A new version that fails the filter goes on without files, which withdraws the old one's output.
        inputs = {
            name: (item, origin)
            for name, (item, origin) in self._narrowed(rows).items()
            if item.files or (name in delivered and not item.dataset)
        }
        if len(inputs) < len(rows):
            self._run.log.count("filtered", len(rows) - len(inputs))
        return inputs

    def _narrowed(self, inputs: Inputs) -> Inputs:
        if self._condition is None:
            return inputs
        narrowed = narrow([item for item, _ in inputs.values()], self._condition, self._run.now())
        return {item.name: (item, inputs[item.name][1]) for item in narrowed}

    def _selected(self) -> Inputs:
        paths = paths_by_dataset(self._step.path_filters)
        if self._condition is None and not paths:
            raise PipedeckError(
                f"The block {self._block.name} works on items, but this step gets none.",
                "Put list_files before it, or give it a filter such as dataset = 'raw'.",
            )
        inputs: Inputs = {}
        for item in chain.from_iterable(select(self._run.workspace, self._condition, paths)):
            if item.name in inputs:
                raise PipedeckError(
                    f"The datasets {inputs[item.name][0].dataset} and {item.dataset} both have {item.name}.",
                    "Items are told apart by name, so give each of these datasets a step of its own.",
                )
            inputs[item.name] = item, None
        return inputs

    def _reveal(self, name: str) -> str:
        value = self._run.secrets.reveal(name)
        for line in value.splitlines():  # Output is scrubbed line by line, and a key may span several.
            self._run.secrets.scrubber.add(line)
        return value

    def _processes(self) -> AbstractContextManager[Processes]:
        assignment, settings = self._run.assignment, self._run.workspace.settings()
        api_url = f"http://{settings.api_host}:{settings.api_port}" if settings.api_port else None
        began = datetime.fromtimestamp(self._run.state[_LAST_SUCCESS].get("began", 0), UTC)
        last_success = None if assignment.options.get("ignore_last_success") else began
        environment = self._invocation.environment(api_url, last_success)
        # A standalone block has no output folder, so what it writes may well be meant for other people.
        is_private = self._block.mode != BlockMode.STANDALONE
        return processes_in(
            Surroundings(self._block.folder, environment, self._step.item_timeout, is_private),
            self._run.scratch,
        )

    def _bench(self, processes: Processes) -> Bench:
        run, step = self._run, self._step
        return Bench(
            self._invocation,
            step.fingerprint(self._invocation),
            processes,
            StepFolder(run.workspace, run.assignment.pipeline_id, run.node.id),
            run.workspace.home,
            run.scratch,
            run.secrets.scrubber,
            step.keep_input,
        )

    def _run_alone(self) -> None:
        log, command = (
            ItemLog(self._run.log.info, self._run.secrets.scrubber),
            self._invocation.standalone_command(),
        )

        def invoke() -> None:
            failure = processes.run(command, log.add)
            log.close()
            if failure:
                raise PipedeckError(
                    f"The block {self._block.name} {log.explained(failure)}", "See the run's log."
                )

        with self._processes() as processes, closing(run_all([(None, invoke)], 1, processes)) as ticks:
            for _ in ticks:
                self._run.check_stop()
