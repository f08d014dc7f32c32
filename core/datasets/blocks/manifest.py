"""A block's `parameters.json`, in either of its shapes, and the `ei-metadata.json` that a block writes."""

import json
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from core.datasets.checklist import CHECK, REASON
from core.errors import RequestError

PARAMETERS_FILE = "parameters.json"
METADATA_FILE = "ei-metadata.json"
LARGEST_FILE = 10_000_000


class BlockMode(StrEnum):
    FILE = "file"
    DIRECTORY = "directory"
    STANDALONE = "standalone"


class _Foreign(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_camel, defer_build=True)


class Parameter(_Foreign):
    param: str
    type: Literal["string", "int", "float", "select", "bucket", "dataset", "boolean", "flag", "secret"]
    value: Any = None
    help: str | None = None
    valid: list[Any] = []
    optional: bool = False
    allow_empty: bool = False
    show_if: dict[str, Any] | None = None


class Info(_Foreign):
    name: str | None = None
    description: str | None = None
    operates_on: BlockMode | None = None
    ind_metadata: bool = True
    cli_arguments: str | None = None
    allow_extra_cli_arguments: bool = False
    required_env_variables: list[str] | None = None


class Manifest(_Foreign):
    type: Literal["transform", "synthetic-data", "ai-action"] | None = None
    info: Info = Info()
    parameters: list[Parameter] = []

    @model_validator(mode="before")
    @classmethod
    def _from_bare_array(cls, value: Any) -> Any:
        return {"parameters": value} if isinstance(value, list) else value

    @property
    def mode(self) -> BlockMode | None:
        """None for the older shape, which does not say."""
        usual = BlockMode.FILE if self.type == "transform" else BlockMode.STANDALONE
        return self.info.operates_on or (usual if self.type else None)


class MetadataUpdate(_Foreign):
    action: Literal["add", "replace", "replace-checks"] = "add"
    metadata: dict[str, Any]

    def kept(self, metadata: Mapping[str, str]) -> dict[str, str]:
        """What remains of an item's metadata before this update's values are added."""
        if self.action == "replace":
            return {}
        cleared = (CHECK, REASON) if self.action == "replace-checks" else ()
        return {key: value for key, value in metadata.items() if not key.startswith(cleared)}


Model = TypeVar("Model", bound=BaseModel)


def read_manifest(folder: Path) -> Manifest:
    path = folder / PARAMETERS_FILE
    return _read(path, Manifest, str(path)) if path.exists() else Manifest()


def read_update(path: Path) -> MetadataUpdate:
    return _read(path, MetadataUpdate, f"The block's {METADATA_FILE}")


def read_sidecar(path: str) -> dict[str, Any]:
    values = read_json(Path(path), path)
    if not isinstance(values, dict):
        raise RequestError(f"{path} does not hold a JSON object.", "Correct the file.")
    return values


def _read(path: Path, model: type[Model], called: str) -> Model:
    try:
        return model.model_validate(read_json(path, called))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "its top level"
        raise RequestError(f"{called} is wrong at {where}: {first['msg']}.", "Correct the file.") from None


def read_json(path: Path, called: str) -> Any:
    if path.stat().st_size > LARGEST_FILE:
        raise RequestError(
            f"{called} is over {LARGEST_FILE // 1_000_000} MB.", "Keep bulk data in other files."
        )
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise RequestError(f"{called} is not valid JSON: {error}.", "Correct the file.") from None
