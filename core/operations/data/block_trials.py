"""Runs a block by itself, to try it. No dataset, project or pipeline is changed."""

import os
import shlex
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from core.datasets.blocks.invocation import Invocation
from core.datasets.blocks.jobs import Bench, ItemJob, as_path
from core.datasets.blocks.log import ItemLog
from core.datasets.blocks.manifest import BlockMode, read_sidecar
from core.datasets.blocks.parameters import settle_parameters
from core.datasets.blocks.processes import ITEM_TIMEOUT, processes_for, run_all, run_alone
from core.datasets.blocks.registry import find_registered, load_block
from core.datasets.blocks.results import Result, StepFolder
from core.datasets.checklist import difference
from core.datasets.filters import parse_filter
from core.datasets.items import Item
from core.datasets.selection import narrow, select
from core.errors import Conflict, RequestError
from core.operations.data.datasets import item_at
from core.secrets import vault
from core.secrets.scrubber import Scrubber
from core.system.privacy import private_folder
from core.workspace import Workspace

Echo = Callable[[str], None]


@dataclass(frozen=True)
class BlockTrial:
    """What to run the block on, and how."""

    paths: Sequence[Path] = ()
    filter: str | None = None
    parameters: Mapping[str, str] = field(default_factory=dict)
    metadata: Mapping[str, str] = field(default_factory=dict)
    sidecar: str | None = None
    output: Path | None = None
    parallel: int = 1


@dataclass(frozen=True)
class TriedItem:
    item: str
    error: str | None
    files: list[str]
    metadata: dict[str, str | None]
    """What the block changed in it."""


@dataclass(frozen=True)
class TrialOutcome:
    block: str
    items: list[TriedItem]
    failed: int
    seconds: float


def try_block(workspace: Workspace, name_or_id: str | int, trial: BlockTrial, echo: Echo) -> TrialOutcome:
    """`echo` gets each command, and each line of output as it comes. It is called from other threads."""
    block, scrubber = load_block(find_registered(workspace, name_or_id)), Scrubber()

    def reveal(name: str) -> str:
        value = vault.reveal(workspace, name)
        for text in (value, *value.splitlines()):
            scrubber.add(text)
        return value

    invocation = Invocation(block, settle_parameters(block, trial.parameters), reveal)
    invocation.refuse_secrets_in_arguments()
    items, started = _items(workspace, block.name, block.mode, trial), time.monotonic()
    with tempfile.TemporaryDirectory(prefix="pipedeck-") as name:
        scratch, epoch = Path(name), datetime.fromtimestamp(0, UTC)
        with processes_for(invocation, workspace, epoch, ITEM_TIMEOUT, scratch) as processes:
            bench = Bench(invocation, processes, StepFolder(scratch), workspace.home, scratch, scrubber, echo)
            if block.mode == BlockMode.STANDALONE:
                tried = [_run_alone(bench, echo)]
            else:
                tried = _deliver(_run_on(bench, items, trial.parallel, workspace), trial.output)
    return TrialOutcome(
        block.name, tried, sum(bool(each.error) for each in tried), time.monotonic() - started
    )


def check_trial(workspace: Workspace, name_or_id: str | int, trial: BlockTrial) -> None:
    """Raise what the trial would raise before it starts."""
    block = load_block(find_registered(workspace, name_or_id))
    settle_parameters(block, trial.parameters)
    _items(workspace, block.name, block.mode, trial)


def trial_command(workspace: Workspace, name: str, trial: BlockTrial) -> list[str]:
    """For a caller that has other child processes, which a trial in its own process would end."""
    options = {"filter": trial.filter, "sidecar": trial.sidecar, "output": trial.output}
    words = [f"--{option}={value}" for option, value in options.items() if value]
    words += [f"--param={key}={value}" for key, value in trial.parameters.items()]
    return workspace.command("block", "run", *words, "--", name, *map(str, trial.paths))


def _items(workspace: Workspace, block: str, mode: BlockMode, trial: BlockTrial) -> list[Item]:
    if mode == BlockMode.STANDALONE:
        if trial.paths or trial.filter or trial.output:
            raise RequestError(
                f"{block} is a standalone block, so it takes no files and has no output folder.",
                "Leave them out, or register it again with --mode file or --mode directory.",
            )
        return []
    if not (trial.paths or trial.filter):
        raise RequestError(
            f"Say what {block} is to run on.", "Give files or folders, or a filter such as dataset = 'raw'."
        )
    condition = parse_filter(trial.filter) if trial.filter else None
    if trial.paths:
        items = [item_at(path, _metadata(path, trial)) for path in dict.fromkeys(trial.paths)]
        items = narrow(items, condition, workspace.clock.now()) if condition else items
    else:
        items = list(select(workspace, condition, {}))
    if not (items := [item for item in items if item.files]):
        raise RequestError("No item meets the filter.", "Try it with `pipedeck dataset show NAME --filter`.")
    return _told_apart(items)


def _metadata(path: Path, trial: BlockTrial) -> dict[str, object]:
    if not (trial.sidecar and path.exists()):
        return dict(trial.metadata)
    beside = Path(f"{path}{trial.sidecar}")
    sidecar = beside if beside.exists() else path.parent / f"{path.stem}{trial.sidecar}"
    return read_sidecar(str(sidecar)) | dict(trial.metadata)


def _told_apart(items: list[Item]) -> list[Item]:
    """Namesakes get their dataset or their folders in front."""
    if len({item.name for item in items}) == len(items):
        return items
    paths = [f"/{item.dataset}/{item.name}" if item.dataset else item.lineage.source for item in items]
    shared = os.path.commonpath(paths)
    return [
        replace(item, name=os.path.relpath(path, shared)) for item, path in zip(items, paths, strict=True)
    ]


def _run_on(bench: Bench, items: Sequence[Item], parallel: int, workspace: Workspace) -> list[Result]:
    for folder in (bench.folder.logs, bench.folder.outputs):
        private_folder(folder)
    jobs = [ItemJob(bench, item) for item in items]
    tasks = [(job, partial(job.invoke, part)) for job in jobs for part in range(job.parts)]
    with closing(run_all(tasks, parallel, bench.processes)) as ticks:
        results = {job: job.result(workspace.clock.now()) for ended in ticks for job in ended}
    return [results[job] for job in jobs]


def _run_alone(bench: Bench, echo: Echo) -> TriedItem:
    log, command = ItemLog(echo, bench.scrub), bench.invocation.standalone_command()
    log.note(f"$ {shlex.join(command)}")
    failure = run_alone(command, log, bench.processes, check_stop=lambda: None)
    return TriedItem(bench.invocation.block.name, failure and f"the block {failure}", [], {})


def _deliver(results: Sequence[Result], folder: Path | None) -> list[TriedItem]:
    """If two items give output of the same name, each item's goes into a folder named after it."""
    made = [
        each.output if each.output and each.output.folder != each.given.folder else None for each in results
    ]
    clash = (
        max(Counter(file.name for item in filter(None, made) for file in item.files).values(), default=0) > 1
    )
    inputs = {os.path.realpath(each.given.path_of(file)) for each in results for file in each.given.files}
    tried, copies = [], dict[str, str]()
    for result, output in zip(results, made, strict=True):
        prefix = f"{as_path(result.given.name)}/" if clash else ""
        names = {prefix + file.name: output.path_of(file) for file in output.files} if output else {}
        copies |= names
        changes = difference(result.given.metadata, result.output.metadata) if result.output else {}
        tried.append(TriedItem(result.given.name, result.error, list(names), changes))
    if folder:
        if own := [name for name in copies if os.path.realpath(folder / name) in inputs]:
            raise Conflict(f"The output {own[0]} would overwrite its input.", "Choose another --output.")
        folder.mkdir(parents=True, exist_ok=True)
        for name, source in copies.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, folder / name)
    return tried
