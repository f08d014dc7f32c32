"""The command line and the environment that a block is started with."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from core.datasets.blocks.entry_point import split_words
from core.datasets.blocks.manifest import Mode, Parameter
from core.datasets.blocks.parameters import SLOT, slots_of
from core.datasets.blocks.registry import Block
from core.datasets.items import digest_of
from core.errors import RequestError

_INHERITED = {"PATH", "HOME", "USER", "LANG", "TZ", "TMPDIR", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES"}
# Left unset, the vendor's SDK would send a block's data to the hosted service. This name never resolves.
_NOWHERE = "pipedeck.invalid"


@dataclass(frozen=True)
class Invocation:
    """A block with one step's settings."""

    block: Block
    parameters: list[tuple[Parameter, str]]
    extra_arguments: str = ""
    upload: tuple[str, ...] = ()
    """The arguments that tell the block about the project that it feeds."""

    def __post_init__(self) -> None:
        manifest = self.block.manifest
        if self.extra_arguments and manifest.type and not manifest.info.allow_extra_cli_arguments:
            raise RequestError(
                f"The block {self.block.name} does not allow extra arguments.",
                "Set allowExtraCliArguments in its parameters.json, or take them out of the step.",
            )

    def fingerprint(self) -> str:
        return digest_of(self.block.fingerprint(), self._settings, self._slot_values, self.upload)

    def standalone_command(self) -> list[str]:
        return [*self._filled({}), *self._settings]

    def command(self, source: Path, out: Path, metadata: Mapping[str, str]) -> list[str]:
        paths = {"in_file": str(source), "in_dir": str(source), "out_dir": str(out)}
        command = self._filled(paths | {"metadata": json.dumps(metadata)})
        if not self._places_paths:
            command += ["--in-file" if self.block.mode == Mode.FILE else "--in-directory", str(source)]
            command += ["--out-directory", str(out), "--hmac-key", "0"]
            if metadata and self.block.manifest.info.ind_metadata:
                command += ["--metadata", json.dumps(metadata)]
            command += self.upload
        return command + self._settings

    def environment(
        self, fill: Callable[[str], str], api_url: str | None, last_success: datetime | None
    ) -> dict[str, str]:
        """`fill` reveals the secrets in a value. Nothing else of pipedeck's own environment gets through."""
        variables = {key: value for key, value in os.environ.items() if key in _INHERITED or key[:3] == "LC_"}
        variables |= {
            "PYTHONUNBUFFERED": "1",
            "EI_API_ENDPOINT": f"{api_url or 'http://' + _NOWHERE}/v1",
            "EI_API_KEY": "none",
            "EI_ORGANIZATION_ID": "1",
            "EI_INGESTION_HOST": _NOWHERE,
            "EI_INGESTION_ENDPOINT": f"http://ingestion.{_NOWHERE}",
        }
        if last_success:
            time = last_success.astimezone(UTC).isoformat(timespec="milliseconds")
            variables["EI_LAST_SUCCESSFUL_RUN"] = time.replace("+00:00", "Z")
        variables |= {name: fill(f"{{{{ secret.{name} }}}}") for name in self.block.secrets}
        return variables | {
            each.param: fill(value) for each, value in self.parameters if each.type == "secret"
        }

    @cached_property
    def _slots(self) -> list[str]:
        return slots_of(self.block)

    @property
    def _places_paths(self) -> bool:
        """Whether the command says where the paths go, in which case it wants no automatic arguments."""
        return "in_file" in self._slots or "in_dir" in self._slots

    @cached_property
    def _slot_values(self) -> dict[str, str]:
        return {each.param: value for each, value in self.parameters if each.type != "secret"}

    def _filled(self, automatic: Mapping[str, str]) -> list[str]:
        values = self._slot_values | dict(automatic)
        return [SLOT.sub(lambda slot: values.get(slot[1], ""), word) for word in self.block.command]

    @cached_property
    def _settings(self) -> list[str]:
        words = split_words(self.block.manifest.info.cli_arguments or "", "the block's cliArguments")
        for parameter, value in self.parameters:
            if parameter.type == "flag":
                words += [f"--{parameter.param}"] if value == "1" else []
            elif parameter.type != "secret" and parameter.param not in self._slots:
                words += [f"--{parameter.param}", value]
        return words + split_words(self.extra_arguments, "the extra arguments")
