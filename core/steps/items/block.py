"""The step that runs a registered script."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import Field

from core.datasets.annotations import ItemReader
from core.datasets.blocks.invocation import Invocation
from core.datasets.blocks.jobs import Bench
from core.datasets.blocks.log import ItemLog
from core.datasets.blocks.manifest import BlockMode
from core.datasets.blocks.parameters import settle_parameters
from core.datasets.blocks.plan import plan_block
from core.datasets.blocks.processes import ITEM_TIMEOUT, Processes, processes_for, run_alone
from core.datasets.blocks.registry import find_registered, load_block
from core.datasets.blocks.results import StepFolder
from core.datasets.blocks.run import BlockRun
from core.datasets.blocks.step_results import stock_of
from core.datasets.filters import names_dataset, parse_filter
from core.datasets.inputs import ItemInput
from core.datasets.item_rows import (
    Filter,
    PathFilter,
    filters_select,
    item_table,
    paths_by_dataset,
    reader_of,
)
from core.datasets.items import Item
from core.datasets.selection import narrow, select
from core.durations import Duration
from core.engine.context import Mode, StepRun
from core.engine.planning import Pending, Planned, Planning
from core.engine.step import Follower, Stage, Stocked
from core.engine.supply import Stock
from core.engine.traits import Input, KeyRule, Needs, Repeat, Traits
from core.errors import PipedeckError
from core.models import Settings
from core.roles import Role
from core.tables.spool import Spool
from core.tables.table import Table
from core.workspace import Workspace

_LAST_SUCCESS = "last_success"
"""The kind of state that has when the step last began work that it finished."""


class Upload(Settings):
    category: str = Field(description="Passed as --upload-category.")
    label: str = Field("", description="Passed as --upload-label.")


class Block(Follower, Stocked, Planned):
    """Run a script, registered with `pipedeck block add`, on each file or item, or just once.

    It starts when every step before it has finished. An item is processed again only if it or the block has
    changed. One that fails is a reject, and is tried again on the next run.

    **Arguments.** After the standard ones come `cliArguments`, the parameters and the step's `arguments`. A
    `boolean` parameter is `1` or `0`, and a `flag` is there or not. One whose default is empty may be left
    empty: a `string` is then passed as it is, and a number or a choice is left out. A `secret` parameter is a
    variable, by default with the workspace's secret of the same name; `"{{ secret.OTHER }}"` chooses another.
    `--metadata` is left out if the item has none, or if `indMetadata` is false. In the script of `sh -c "…"`,
    each `{name}` is quoted for you.

    **Variables**

    - `EI_LAST_SUCCESSFUL_RUN`: when the step last began work that it finished, or `1970-01-01T00:00:00.000Z`.
    - `EI_API_ENDPOINT`: this workspace's API, if `api.port` is set. `EI_ORGANIZATION_ID` is `1`, and
      `EI_API_KEY` is `none` unless the block declares a secret of that name.
    - `EI_INGESTION_HOST`, `EI_INGESTION_ENDPOINT`: a name that never resolves, so that no SDK uploads by
      default.
    - The secrets of `requiredEnvVariables` and of `block add --secret`.
    - `TMPDIR`: a private folder, removed when the step ends or its worker is killed.
    - Inherited: `PATH`, `HOME`, `USER`, `LANG`, `LC_*`, `TZ`, `LD_LIBRARY_PATH` and `CUDA_VISIBLE_DEVICES`.

    **Input and output**

    - The input is a copy, with the item's path and the file's date. Nothing lies beside it, and there is no
      `/mnt/s3fs`. Files that a `file` or `directory` block makes are private to your user, wherever it puts
      them.
    - Hidden files are no output. If two files of one item give output of the same name, each file's output
      goes into a folder named after it. Items keep their order, whatever `parallel` is.
    - In `ei-metadata.json`, the action `add` merges, `replace` clears first, and `replace-checks` first
      clears the keys that start with `ei_check`. Values are kept as text, also in the dataset that the item
      came from.
    - The reason for a failed rule is `ei_reason_RULE`, or else the last printed line with the rule's name, or
      the last line.
    - A step sees a dataset's items without the metadata that it or a later step wrote. So a block never sets
      itself off again, and a rule that you take out of a script goes from the dataset too.
    - An item that fails, no longer meets the `filter` or gives no output has its earlier output withdrawn. A
      standalone block that fails, fails the run.

    **Kept output.** Each item's latest output and log stay in the workspace. Each run of the step removes
    those older than `retention.age`, and the oldest beyond `retention.size`. It keeps what that run has
    passed on, and what a later step has rejected or has yet to finish. Output that is gone is made again if a
    later step needs it, as long as the source file or a dataset's copy is there.

    **Steps copied from Edge Impulse.** A filter and a target with no block become `read_dataset`.
    `outputDatasetName`, `outputPathInDataset` and `outputDatasetPathRule` become `write_dataset`. `projectId`
    or `newProjectName`, `category` and `label` become `write_project`, or with `connection`,
    `write_edge_impulse`. `transformationBlockId`, `filter`, `pathFilters`, `parameters`, `extraCliArguments`
    and `transformationParallel` go to this step. `projectApiKey` and `projectHmacKey` are not stored, and a
    `builtinTransformationBlock` is an error.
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
    item_timeout: Duration = Field(ITEM_TIMEOUT, description="The longest that one invocation may take.")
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
            has_item_logs=True,
            waits_for_all=True,
        )

    def check(self, workspace: Workspace) -> None:
        self.invocation(workspace, reveal=str)

    def start(self, run: StepRun) -> Stage:
        return _BlockStage(self, run)

    def stock(self, run: StepRun, renewed: Collection[int]) -> Stock | None:
        block = run.log.notes.get("block", {})
        if block.get("mode") == BlockMode.STANDALONE and run.supply:
            tables = run.supply.rows()
            return None if tables is None else Stock(tables, is_complete=run.supply.is_complete())
        if "total" not in block:  # It has not been through its items in this run.
            return None
        if renewed:
            _BlockStage(self, run).renew(renewed)
        return stock_of(run, block["name"])

    def plan(self, planning: Planning) -> Iterable[Pending]:
        invocation = self.invocation(planning.workspace, reveal=str)
        if invocation.block.mode == BlockMode.STANDALONE:
            return [Pending(1, "it runs once in every run")]
        reader = ItemReader(planning.pipeline_id, planning.steps, planning.node.id)
        selected = None if planning.node.inputs else self.selected(planning.workspace, reader)
        return plan_block(planning, invocation, selected)

    def invocation(self, workspace: Workspace, reveal: Callable[[str], str]) -> Invocation:
        block = load_block(find_registered(workspace, self.block))
        upload = self.upload.model_dump(exclude_defaults=True) if self.upload else {}
        words = tuple(word for name, value in upload.items() for word in (f"--upload-{name}", value))
        parameters = settle_parameters(block, self.parameters)
        invocation = Invocation(block, parameters, reveal, self.arguments, words, self.keep_input)
        if not self.secrets_in_arguments:
            invocation.refuse_secrets_in_arguments()
        return invocation

    def selected(self, workspace: Workspace, reader: ItemReader) -> list[Item]:
        """The items of a step that has no input."""
        condition, paths = (
            parse_filter(self.filter) if self.filter else None,
            paths_by_dataset(self.path_filters),
        )
        if condition is None and not paths:
            raise PipedeckError(
                f"The block {self.block} works on items, but this step gets none.",
                "Put list_files before it, or give it a filter such as dataset = 'raw'.",
            )
        items: dict[str, Item] = {}
        for item in select(workspace, condition, paths, reader):
            if (first := items.setdefault(item.name, item)) is not item:
                raise PipedeckError(
                    f"The datasets {first.dataset} and {item.dataset} both have {item.name}.",
                    "Items are told apart by name, so give each of these datasets a step of its own.",
                )
        return list(items.values())


class _BlockStage(Stage):
    def __init__(self, step: Block, run: StepRun) -> None:
        self._step, self._run = step, run
        # A step with no input has the store apply its filter.
        self._condition = parse_filter(step.filter) if step.filter and run.node.inputs else None
        self._invocation = step.invocation(run.workspace, self._reveal)
        self._block = block = self._invocation.block
        about = {"id": block.id, "name": block.name, "mode": block.mode, "parallel": step.parallel}
        run.log.notes.setdefault("block", about)

    def renew(self, origins: Collection[int]) -> None:
        with self._processes() as processes:
            self._block_run(processes, self._input(())).renew(origins)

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
        given = self._input(tables)
        if self._run.mode is Mode.PREVIEW:
            items = narrow(given.items, self._condition, self._run.now()) if self._condition else given.items
            yield item_table([(item, given.rows[item.name].origin) for item in items if item.files])
            return
        with self._processes() as processes:
            yield from self._block_run(processes, given).process()

    def _input(self, arrived: Iterable[Table]) -> ItemInput:
        run = self._run
        if run.node.inputs:
            return ItemInput(run, arrived)
        return ItemInput(run, selected=self._step.selected(run.workspace, reader_of(run)))

    def _reveal(self, name: str) -> str:
        value = self._run.secrets.reveal(name)
        for line in value.splitlines():  # Output is scrubbed line by line, and a key may span several.
            self._run.secrets.scrubber.add(line)
        return value

    def _processes(self) -> AbstractContextManager[Processes]:
        run = self._run
        began = datetime.fromtimestamp(run.state[_LAST_SUCCESS].get("began", 0), UTC)
        last_success = None if run.assignment.options.get("ignore_last_success") else began
        return processes_for(
            self._invocation, run.workspace, last_success, self._step.item_timeout, run.scratch
        )

    def _block_run(self, processes: Processes, given: ItemInput) -> BlockRun:
        run = self._run
        folder = StepFolder.of(run.workspace, run.assignment.pipeline_id, run.node.id)
        bench = Bench(
            self._invocation, processes, folder, run.workspace.home, run.scratch, run.secrets.scrubber
        )
        return BlockRun(run, bench, self._step.parallel, given, self._condition)

    def _run_alone(self) -> None:
        log = ItemLog(self._run.log.info, self._run.secrets.scrubber)
        with self._processes() as processes:
            failure = run_alone(self._invocation.standalone_command(), log, processes, self._run.check_stop)
        if failure:
            raise PipedeckError(f"The block {self._block.name} {failure}", "See the run's log.")
