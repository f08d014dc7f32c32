"""Registering blocks, copying one as a pipeline step, and reading what a block said of each item."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from core.activity import Subject, record
from core.datasets.blocks.entry_point import split_words
from core.datasets.blocks.manifest import BlockMode
from core.datasets.blocks.parameters import declared_parameters, default_of
from core.datasets.blocks.registry import find_registered, load_block
from core.datasets.blocks.results import RESULTS, Result, StepFolder
from core.datasets.catalog import check_name
from core.datasets.numbering import as_id, next_id
from core.errors import Conflict, NotFound, PipedeckError, RequestError, suggest
from core.operations.lookup import PipelineRef, find_pipeline
from core.secrets.inline import replace_credentials
from core.workspace import Workspace
from store import blocks, state
from store.tables.blocks import BlockRow


@dataclass(frozen=True)
class BlockInfo:
    id: int
    name: str
    folder: str
    mode: str | None = None
    description: str = ""
    command: list[str] = field(default_factory=list)
    parameters: dict[str, str] = field(default_factory=dict)
    """Each one's default, which is empty if it has none."""
    secrets: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    """Those whose change has its items processed again."""
    problem: str | None = None
    """Why it cannot run, as when its folder has gone."""


@dataclass(frozen=True)
class ItemOutcome:
    item: str
    failed: bool
    error: str | None


def add_block(
    workspace: Workspace,
    folder: Path,
    name: str | None = None,
    block_id: int | None = None,
    mode: str | None = None,
    command: Sequence[str] = (),
    interpreter: str | None = None,
    secrets: Sequence[str] = (),
    uses: Sequence[str] = (),
) -> BlockInfo:
    """Register a folder, or a single script. Registering the same one again updates its block."""
    place = folder.expanduser().resolve()
    words = split_words(command[0], "the command") if len(command) == 1 else list(command)
    if not place.exists():
        raise NotFound(
            f"There is no folder or script {place}.",
            "The block's folder comes first, as in: pipedeck block add scripts --name cut -- python3 cut.py",
        )
    if place.is_file():
        place, name, words = place.parent, name or place.stem, words or [place.name]
    if interpreter and os.sep in interpreter and Path(interpreter).exists():
        interpreter = str(Path(interpreter).absolute())
    _check_request(block_id, mode, secrets)
    for pattern in uses:
        _require_match(place, pattern)
    replace_credentials({"arguments": " ".join(words)}, _refuse_credential)
    name = check_name(name or place.name, "block")
    row = BlockRow(
        name=name,
        folder=str(place),
        mode=mode,
        interpreter=interpreter,
        command=words,
        secrets=list(secrets),
        uses=list(uses),
    )
    row.mode = mode or _mode_to_keep(row)
    load_block(row)
    with workspace.store.write() as db:
        known = blocks.every(db)
        row.id = _settle_id(row, block_id, known)
        for earlier in known:
            if earlier.name == name and earlier.id != row.id:
                blocks.remove(db, earlier.id)
        blocks.save(db, row)
        record(db, workspace, "add", Subject("block", name))
    return _info(row, with_files=True)


def list_blocks(workspace: Workspace) -> list[BlockInfo]:
    with workspace.store.read() as db:
        return [_info(row) for row in blocks.every(db)]


def get_block(workspace: Workspace, name_or_id: str | int) -> BlockInfo:
    return _info(find_registered(workspace, name_or_id), with_files=True)


def remove_block(workspace: Workspace, name_or_id: str | int) -> None:
    """Its folder is left as it is."""
    row = find_registered(workspace, name_or_id)
    with workspace.store.write() as db:
        blocks.remove(db, row.id)
        record(db, workspace, "remove", Subject("block", row.name))


def block_step(
    workspace: Workspace, name_or_id: str | int, parameters: Mapping[str, str] = {}, filter: str = ""
) -> dict[str, Any]:
    """The block as a step to paste into a pipeline. An empty parameter is one to fill in."""
    block = load_block(find_registered(workspace, name_or_id))
    step: dict[str, Any] = {"use": "block", "block": block.name}
    offered = [each for each in declared_parameters(block) if each.type != "secret" or not each.optional]
    if offered:
        step["parameters"] = {each.param: default_of(each) for each in offered}
    if parameters:
        step["parameters"] = step.get("parameters", {}) | dict(parameters)
    return step if block.mode == BlockMode.STANDALONE else step | {"filter": filter, "parallel": 1}


def item_logs(workspace: Workspace, pipeline: PipelineRef, step: str) -> list[ItemOutcome]:
    """The items that a block step has worked on, failures first."""
    with workspace.store.read() as db:
        stored = state.load(db, find_pipeline(db, pipeline).id, step, RESULTS)
    results = map(Result.from_json, stored.values())
    errors = {result.given.name: result.error for result in results if not result.is_withdrawn}
    logs = [ItemOutcome(name, error is not None, error) for name, error in errors.items()]
    return sorted(logs, key=lambda log: (not log.failed, log.item))


def item_log(workspace: Workspace, pipeline: PipelineRef, step: str, item: str) -> str:
    """The command and the output of the item's latest attempt, so far as it has come."""
    with workspace.store.read() as db:
        path = StepFolder.of(workspace, find_pipeline(db, pipeline).id, step).log_of(item)
    if not path.exists():
        names = (log.item for log in item_logs(workspace, pipeline, step))
        raise NotFound(
            f"The step {step} has no log of {item}.", suggest(item, names) or "Check the step's id."
        )
    return path.read_text("utf-8", errors="replace")


def _check_request(block_id: int | None, mode: str | None, secrets: Sequence[str]) -> None:
    if block_id is not None and as_id(block_id) is None:
        raise RequestError(
            f"{block_id} cannot be a block's number.", "Give one of up to nine digits, from 1."
        )
    if mode is not None and mode not in list(BlockMode):
        raise RequestError(f"There is no mode {mode}.", suggest(mode, BlockMode))
    for secret in secrets:
        if not re.fullmatch(r"[\w.-]+", secret):
            raise RequestError(
                "--secret takes a secret's name only.", "Store its value with `secret set NAME`."
            )


def _require_match(folder: Path, pattern: str) -> None:
    # pathlib refuses an absolute or empty pattern, and `**` within a name.
    with suppress(ValueError, NotImplementedError, IndexError):
        if any(folder.glob(pattern)):
            return
    raise NotFound(f"No file in {folder} matches {pattern}.", "Give --uses a path from the block's folder.")


def _refuse_credential(called: str, value: str) -> str:
    """The command is stored and listed as it is. A slot or a shell's variable only stands for a value."""
    if value.startswith(("{", "$")):
        return value
    raise RequestError(
        f"The command holds a password or a key, as --{called}.",
        "Store it with `pipedeck secret set NAME`, and give it to the block with --secret NAME. "
        "If it is neither, put it in the step's `arguments`.",
    )


def _mode_to_keep(row: BlockRow) -> BlockMode | None:
    """A mode read from the script is fixed now, so that editing the script cannot change it unseen."""
    block = load_block(row)
    return None if block.manifest.mode else block.mode


def _settle_id(row: BlockRow, wanted: int | None, known: Sequence[BlockRow]) -> int:
    namesake = next((each for each in known if each.name == row.name), None)
    holder = next((each for each in known if each.id == wanted and each is not namesake), None)
    if holder:
        raise Conflict(f"The block {holder.name} has the number {wanted}.", "Remove it, or choose another.")
    if namesake and namesake.folder != row.folder and Path(namesake.folder).exists():
        raise Conflict(
            f"There is already a block {row.name}, in {namesake.folder}.",
            "Choose another name with --name, or remove that block first.",
        )
    return wanted or (namesake.id if namesake else next_id(known))


def _info(row: BlockRow, with_files: bool = False) -> BlockInfo:
    try:
        block = load_block(row)
        parameters = {each.param: default_of(each) for each in declared_parameters(block)}
        description = block.manifest.info.description or ""
        return BlockInfo(
            row.id,
            row.name,
            row.folder,
            block.mode,
            description,
            block.command,
            parameters,
            block.secrets,
            block.files() if with_files else [],
        )
    except PipedeckError as error:
        return BlockInfo(row.id, row.name, row.folder, row.mode, problem=error.message)
