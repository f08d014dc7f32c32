"""Pipeline files, in YAML or JSON: reading them, naming the line of a problem, and writing them."""

import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from core.errors import RequestError
from core.lists import as_list
from core.pipelines.definition import Document, absolute_folder
from core.pipelines.problems import InvalidPipeline, Location

MOST_BYTES = 5 * 2**20
MOST_VALUES = 500_000
MOST_DEPTH = 50


class _AsWritten(SafeConstructor):
    """Keeps as text what YAML would change in silence: times, ids such as 007, and keys."""

    def construct_number(self, node: ScalarNode) -> Any:
        return node.value if re.match(r"[-+]?0[\dxob]|.*_", node.value) else int(node.value)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        for key, _ in node.value:
            if not isinstance(key, ScalarNode):
                problem = 'a value that starts with {{ needs quotes, as in "{{ name }}"'
                raise MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            if key.value != "<<":
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


_AsWritten.add_constructor("tag:yaml.org,2002:timestamp", _AsWritten.construct_yaml_str)
_AsWritten.add_constructor("tag:yaml.org,2002:value", _AsWritten.construct_yaml_str)
_AsWritten.add_constructor("tag:yaml.org,2002:int", _AsWritten.construct_number)


@dataclass(frozen=True)
class Written:
    """One pipeline, and the text that it was read from."""

    document: Document
    source: str
    content: bytes
    location: Location
    """The number of its YAML document, then its place in that if it is a list."""

    def located(self, invalid: InvalidPipeline) -> RequestError:
        """The same problems, each with its file and line."""
        content = self.content.replace(b"\t", b" ") if _is_json(self.source) else self.content
        lines = [f"{self.source}{self._line(content, found.location)}: {found}" for found in invalid.problems]
        return RequestError("\n".join(lines), "Nothing was saved.")

    def _line(self, content: bytes, location: Location) -> str:
        try:
            node: Any = SequenceNode("", list(_yaml().compose_all(content)))
        except YAMLError:  # Some JSON is not YAML.
            return ""
        mark = None
        for part in (*self.location, *location):
            if isinstance(node, SequenceNode) and isinstance(part, int) and part < len(node.value):
                node = node.value[part]
                mark = node.start_mark
            elif isinstance(node, MappingNode) and (pairs := [p for p in node.value if p[0].value == part]):
                mark, node = pairs[0][0].start_mark, pairs[0][1]
        return f":{mark.line + 1}" if mark else ""


def read_file(path: Path) -> list[Written]:
    """The pipelines in a file. Their relative paths start at its folder."""
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise RequestError(f"Cannot read {path}: {error.strerror}.", "Name a YAML or JSON file.") from error
    found = read_pipelines(content, str(path))
    for written in found:
        written.document["folder"] = str(absolute_folder(written.document.get("folder") or ".", path.parent))
    return found


def read_pipelines(content: bytes, source: str) -> list[Written]:
    found = []
    for number, value in enumerate(read_values(content, source)):
        if value is None:
            continue
        listed = isinstance(value, list)
        for place, document in enumerate(as_list(value)):
            if not isinstance(document, dict):
                raise RequestError(
                    f"{source} does not hold a pipeline.", "A pipeline has a `name` and `steps`."
                )
            found.append(Written(document, source, content, (number, place) if listed else (number,)))
    if not found:
        raise RequestError(f"{source} is empty.", "Start one with `pipedeck new FILE`.")
    return found


def read_value(text: str, source: str = "the value") -> Any:
    """One value in YAML or JSON, such as a setting or a pasted step."""
    return next(iter(read_values(text.encode(), source)), None)


def read_values(content: bytes, source: str) -> list[Any]:
    if len(content) > MOST_BYTES:
        raise RequestError(f"{source} is over {MOST_BYTES >> 20} MB.", "Read long tables with `read_files`.")
    try:
        values = (
            [json.loads(content, object_pairs_hook=_once)]
            if _is_json(source)
            else list(_yaml().load_all(content))
        )
        if any(count > MOST_VALUES for count, _ in enumerate(_walk(values, 0))):
            raise RequestError(f"{source} holds over {MOST_VALUES:,} values.", "Use fewer aliases or rows.")
    except json.JSONDecodeError as error:
        raise RequestError(f"{source}:{error.lineno}: {error.msg}.", "Mend the JSON there.") from error
    except MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = str(error.problem).partition(" with value ")[0]
        raise RequestError(f"{source}{line}: {problem}.", _yaml_hint(problem, content)) from error
    except (YAMLError, UnicodeError) as error:
        raise RequestError(f"{source} is not UTF-8 text.", "Save it as UTF-8.") from error
    except ValueError as error:
        raise RequestError(f"{source}: {error}.", "Mend that value.") from error
    except RecursionError as error:
        raise RequestError(f"{source} is nested over {MOST_DEPTH} levels deep.", "Flatten it.") from error
    return values


def write_yaml(value: Any) -> str:
    yaml = _yaml()
    yaml.default_flow_style, yaml.width = False, 4096
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda _data: True
    yaml.indent(mapping=2, sequence=4, offset=2)
    text = io.StringIO()
    yaml.dump(value, text)
    return text.getvalue().removesuffix("...\n")


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)  # Only the pure reader is YAML 1.2, where `off` and `no` are text.
    yaml.Constructor = _AsWritten
    return yaml


def _yaml_hint(problem: str, content: bytes) -> str:
    if b"```" in content:
        return "Remove the ``` lines that were copied with it."
    if "\u00a0".encode() in content:
        return "It holds no-break spaces, as text copied from a web page can. Replace them with plain ones."
    if "\\t" in problem:
        return "Indent with spaces, not tabs."
    if "escape" in problem:
        return "Put text with a backslash in 'single quotes'."
    return "Check the indentation there, and put quotes around text that holds a colon or starts with a sign."


def _is_json(source: str) -> bool:
    return source.lower().endswith(".json")


def _once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f'the key "{key}" is given twice')
        mapping[key] = value
    return mapping


def _walk(value: Any, depth: int) -> Iterator[None]:
    if depth > MOST_DEPTH:
        raise RecursionError
    yield
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from _walk(inner, depth + 1)
