"""What a form asks for, read from a model's JSON Schema, and how typed text becomes a value."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from textwrap import dedent
from typing import Any

from console.tui.widgets.labels import label_of
from core.errors import RequestError
from core.operations.authoring.documents import read_value, write_yaml

Schema = Mapping[str, Any]
Place = tuple[str, ...]

TEXT = frozenset({"string"})
ANYTHING = frozenset({"string", "number", "boolean", "array", "object"})
DEFAULT = "default"
_KINDS = {bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
YES_NO = {"yes": True, "no": False}


@dataclass(frozen=True)
class Question:
    place: Place
    """Where the answer goes in the document."""
    about: str = ""
    kinds: frozenset[str] = TEXT
    """The JSON types that it takes."""
    choices: Mapping[str, Any] | None = None
    default: Any = None
    required: bool = False
    secret: bool = False
    verbatim: bool = False
    """Spaces around the text are part of it."""
    label: str = ""
    is_path: bool = False
    """The names of local files complete it."""
    is_setting: bool = False
    """Its key is a name in the manual and in YAML, so the form gives that too."""

    @property
    def key(self) -> str:
        return self.place[-1]

    @property
    def title(self) -> str:
        return self.label or label_of(self.key)

    def to_text(self, value: Any) -> str:
        if self.choices is not None:
            value = self.default if value is None else value
            return next((word for word, choice in self.choices.items() if choice == value), str(value))
        if value is None or value in ([], {}):
            return ""
        if isinstance(value, str):
            return value
        if isinstance(value, list) and self.kinds != ANYTHING and all(map(_is_word, value)):
            return ", ".join(value)
        return dedent(write_yaml(value)).rstrip()

    def to_value(self, text: str) -> Any:
        """None for an empty field. Text stays text unless it spells another type that is wanted."""
        if self.choices is not None:
            return self.choices.get(text, text)
        if self.secret or self.verbatim or not text.strip():
            return text if text.strip() or text == " " else None
        text = text.strip()
        if self.kinds == TEXT or (text.startswith("{{") and "string" in self.kinds):
            return text
        spells_yaml = text.startswith(("[", "- ")) or (
            "object" in self.kinds and (":" in text or text[0] == "{")
        )
        if "array" in self.kinds and self.kinds != ANYTHING and not spells_yaml:
            parts = [part.strip() for part in text.split(",") if part.strip()]
            return text if len(parts) == 1 and "string" in self.kinds else parts
        try:
            value = read_value(text)
        except RequestError:
            if "string" in self.kinds and not text.startswith(("[", "{")) and "\n" not in text:
                return text
            raise
        return value if _KINDS.get(type(value)) in self.kinds else text


def _is_word(value: object) -> bool:
    return isinstance(value, str) and value[:1].isalnum() and not {",", ":"} & set(value)


def questions(schema: Schema, under: Place = ()) -> list[Question]:
    """One for each property of an object, the required ones first."""
    required = schema.get("required", ())
    asked = [
        _question((*under, name), field, name in required, schema.get("$defs", {}))
        for name, field in schema["properties"].items()
    ]
    return sorted(asked, key=lambda question: not question.required)


def _question(place: Place, field: Schema, required: bool, definitions: Schema) -> Question:
    forms = [form for form in _forms(field, definitions) if form.get("type") != "null"]
    kinds = frozenset(kind for form in forms for kind in _kinds(form))
    choices = _choices(forms, kinds)
    if choices is not None and field.get("default") is None and not required:
        choices = {DEFAULT: None, **choices}
    keys = ", ".join(key for form in forms for key in form.get("properties", ()))
    about = field.get("description", "") + (f" As key: value lines, with {keys}." if keys else "")
    return Question(place, about, kinds, choices, field.get("default"), required, is_setting=True)


def _forms(field: Schema, definitions: Schema) -> Iterator[Schema]:
    """The alternatives of a union, with references followed."""
    if "$ref" in field:
        yield from _forms(definitions[field["$ref"].rpartition("/")[2]], definitions)
    elif alternatives := field.get("anyOf") or field.get("oneOf"):
        for alternative in alternatives:
            yield from _forms(alternative, definitions)
    else:
        yield field


def _kinds(form: Schema) -> frozenset[str]:
    if form.get("type") == "array" and form.get("items", {}).get("type") == "object":
        return frozenset({"array", "object"})
    return frozenset({form["type"].replace("integer", "number")}) if "type" in form else ANYTHING


def _choices(forms: list[Schema], kinds: frozenset[str]) -> dict[str, Any] | None:
    if kinds == {"boolean"}:
        return YES_NO
    if not all("enum" in form or "const" in form for form in forms):
        return None
    return {str(value): value for form in forms for value in form.get("enum", [form.get("const")])}
