"""The command line and the environment that a block is started with."""

import json
import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path, PurePosixPath

from core.clock import iso_milliseconds
from core.datasets.blocks.entry_point import split_words
from core.datasets.blocks.manifest import BlockMode, Parameter
from core.datasets.blocks.own_files import all_code, is_script
from core.datasets.blocks.parameters import SLOT, slots_of
from core.datasets.blocks.registry import RegisteredBlock
from core.datasets.blocks.version import BlockVersion
from core.datasets.items import describe_files, digest_of
from core.errors import PipedeckError, RequestError
from core.templates import PLACEHOLDER, secrets_in
from core.words import listed

_INHERITED = {"PATH", "HOME", "USER", "LANG", "TZ", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES"}
# Left unset, the vendor's SDK would send a block's data to the hosted service. This name never resolves.
_NOWHERE = "pipedeck.invalid"


@dataclass(frozen=True)
class Invocation:
    """A block with one step's settings."""

    block: RegisteredBlock
    parameters: list[tuple[Parameter, str]]
    reveal: Callable[[str], str]
    """Gives the value of the secret with this name."""
    extra_arguments: str = ""
    upload: tuple[str, ...] = ()
    """The arguments that tell the block about the project that it feeds."""
    keep_input: bool | None = None

    def __post_init__(self) -> None:
        manifest = self.block.manifest
        if self.extra_arguments and manifest.type and not manifest.info.allow_extra_cli_arguments:
            raise RequestError(
                f"The block {self.block.name} does not allow extra arguments.",
                "Set allowExtraCliArguments in its parameters.json, or take them out of the step.",
            )

    @cached_property
    def version(self) -> BlockVersion:
        block = self.block
        files = describe_files(block.folder, block.files([*self._settings, *self._slot_values.values()]))
        settings = {
            **{f"the parameter {name}": value for name, value in self._slot_values.items()},
            "`arguments`": self.extra_arguments,
            "`upload`": list(self.upload),
            "`keep_input`": self.keep_input,
            "the mode": str(block.mode),
        }
        # Where the folder and the interpreter lie is no part of it.
        command = [
            word.removeprefix(f"{block.folder}/")
            for word in (Path(block.command[0]).name, *block.command[1:])
        ]
        command[0] = re.sub(r"^python[\d.]*$", "python", command[0])
        return BlockVersion({file.name: file.digest for file in files}, command, settings)

    @cached_property
    def released_fingerprint(self) -> str:
        """As 0.1 worked it out."""
        block = self.block
        code = digest_of(
            block.mode, block.command[1:], describe_files(block.folder, all_code(block.folder, block.command))
        )
        return digest_of(digest_of(code, self._settings, self._slot_values, self.upload), self.keep_input)

    def edited_scripts(self) -> list[str]:
        """Those that have changed since `version` was first asked for."""
        scripts = {name: self.block.folder / name for name in self.version.files if is_script(name)}
        now = {
            file.name: file.digest
            for file in describe_files(
                self.block.folder, (name for name in scripts if scripts[name].exists())
            )
        }
        return [name for name in scripts if now.get(name) != self.version.files[name]]

    @cached_property
    def gets_metadata(self) -> bool:
        return "metadata" in self._slots or (not self._places_paths and self.block.manifest.info.ind_metadata)

    def refuse_secrets_in_arguments(self) -> None:
        if shown := sorted(secrets_in([self._settings, self._slot_values])):
            raise PipedeckError(
                f"The secret {listed(shown)} would be on the command line of {self.block.name}, which every user "
                "of this machine can read.",
                "Register the block with --secret NAME, and read that variable in the script. If it is no "
                "secret, or the machine has no other user, set `secrets_in_arguments: true` on the step.",
            )

    def standalone_command(self) -> list[str]:
        return [*self._filled({}), *map(self._revealed, self._settings)]

    def command(self, source: str, out: Path, metadata: Mapping[str, str]) -> list[str]:
        paths = {"in_file": source, "in_dir": source, "out_dir": str(out)}
        command = self._filled(paths | {"metadata": json.dumps(metadata)})
        if not self._places_paths:
            command += ["--in-file" if self.block.mode == BlockMode.FILE else "--in-directory", source]
            command += ["--out-directory", str(out), "--hmac-key", "0"]
            if metadata and self.block.manifest.info.ind_metadata:
                command += ["--metadata", json.dumps(metadata)]
            command += self.upload
        return [*command, *map(self._revealed, self._settings)]

    def environment(self, api_url: str | None, last_success: datetime | None) -> dict[str, str]:
        """Nothing else of pipedeck's own environment gets through."""
        variables = {key: value for key, value in os.environ.items() if key in _INHERITED or key[:3] == "LC_"}
        variables |= {
            "PYTHONUNBUFFERED": "1",
            "EI_API_ENDPOINT": f"{api_url or 'http://' + _NOWHERE}/v1",
            "EI_API_KEY": "none",
            "EI_ORGANIZATION_ID": "1",
            "EI_INGESTION_HOST": _NOWHERE,
            "EI_INGESTION_ENDPOINT": f"http://ingestion.{_NOWHERE}",
        }
        if self.block.interpreter:
            variables["PATH"] = f"{Path(self.block.interpreter).parent}:{variables.get('PATH', os.defpath)}"
        if last_success:
            variables["EI_LAST_SUCCESSFUL_RUN"] = iso_milliseconds(last_success)
        variables |= {name: self.reveal(name) for name in self.block.secrets}
        return variables | {
            each.param: self._revealed(value) for each, value in self.parameters if each.type == "secret"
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
        values = {name: self._revealed(value) for name, value in self._slot_values.items()} | dict(automatic)

        def in_word(slot: re.Match[str]) -> str:
            return values.get(slot[1], "")

        def in_script(slot: re.Match[str]) -> str:
            return _shell_quoted(values[slot[1]], slot.string[: slot.start()]) if slot[1] in values else ""

        return [
            SLOT.sub(in_script if is_script else in_word, word)
            for word, is_script in zip(self.block.command, self._scripts, strict=True)
        ]

    @cached_property
    def _scripts(self) -> list[bool]:
        return [_is_shell_script(self.block.command[:index]) for index in range(len(self.block.command))]

    def _revealed(self, text: str) -> str:
        """Other braces are the script's own."""
        return PLACEHOLDER.sub(
            lambda found: self.reveal(names.pop()) if (names := secrets_in(found[0])) else found[0], text
        )

    @cached_property
    def _settings(self) -> list[str]:
        words = split_words(self.block.manifest.info.cli_arguments or "", "the block's cliArguments")
        for parameter, value in self.parameters:
            if parameter.type == "flag":
                words += [f"--{parameter.param}"] if value == "1" else []
            elif parameter.type != "secret" and parameter.param not in self._slots:
                words += [f"--{parameter.param}", value]
        unspaced = PLACEHOLDER.sub(
            lambda found: found[0].replace(" ", "") if secrets_in(found[0]) else found[0],
            self.extra_arguments,
        )
        return words + split_words(unspaced, "the extra arguments")


_SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}


def _is_shell_script(words_before: Sequence[str]) -> bool:
    """Whether a shell will read the next word as its script."""
    has_shell = any(PurePosixPath(word).name in _SHELLS for word in words_before)
    return has_shell and bool(re.fullmatch(r"-[a-z]*c[a-z]*", words_before[-1]))


def _shell_quoted(value: str, script_before: str) -> str:
    """The value as literal text in a script such as `sh -c "sox {in_file} …"`, within quotes or not."""
    quote = next((quote for quote in ("", '"', "'") if _is_whole(script_before + quote)), "")
    return quote + shlex.quote(value) + quote


def _is_whole(script: str) -> bool:
    try:
        shlex.split(script)
    except ValueError:
        return False
    return True
