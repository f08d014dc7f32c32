from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from core.engine.context import StepRun
from core.engine.step import Follower, Stage
from core.engine.traits import Input, Traits, unchanged
from core.errors import PipedeckError
from core.formats.content import decode
from core.formats.documents.json_documents import parse_json
from core.formats.raw import column_of
from core.formats.reader import open_document
from core.formats.settings import ReaderSettings
from core.intake.conversion import Converter
from core.intake.settings import TypeSettings
from core.tables.spelling import is_number
from core.tables.spool import Spool
from core.tables.table import Shape, Table, find_column
from core.words import counted
from core.workspace import Workspace

_COLUMNS = {"key", "value"}
_MISSES_NAMED = 10
_MISSES_COUNTED = 1000


@dataclass(frozen=True)
class Dictionary:
    keys: pa.Array
    """Text, so that 7 and "7" are one key."""
    values: pa.Array


def from_mapping(entries: Mapping[str, Any]) -> Dictionary:
    return Dictionary(pa.array(list(entries), pa.string()), column_of(list(entries.values())))


def from_file(path: Path, key: str | None, value: str | None, zone: str) -> Dictionary:
    if not path.exists():
        raise PipedeckError(
            f"There is no file {path}.", "Check the path. A dataset's name goes in `dataset`."
        )
    if path.suffix.lower() == ".json" and not (key or value):
        entries = parse_json(decode(path.read_bytes(), None))
        if isinstance(entries, dict) and not any(isinstance(entry, list) for entry in entries.values()):
            return from_mapping(entries)
    with path.open("rb") as file, open_document(file, str(path), ReaderSettings(), zone=zone) as document:
        batches = list(document.read())
        for bad in (bad for batch in batches for bad in batch.bad_lines):
            raise PipedeckError(f"Line {bad.line} does not fit the dictionary: {bad.reason}.", "Mend it.")
        pairs = _pairs([batch.data for batch in batches], key, value)
        typed = Converter(TypeSettings(), ReaderSettings(), {}, "UTC", lambda _: None).convert(
            pairs.select(["value"]), batches[0].hints, None, None
        )
    values = typed.data["value"] if typed.reasons is None else pairs["value"]
    return Dictionary(pairs["key"].combine_chunks(), values.combine_chunks())


def from_dataset(workspace: Workspace, name: str, key: str | None, value: str | None) -> Dictionary:
    from core.datasets.rows import read_rows

    pairs = _pairs(list(read_rows(workspace, name)), key, value)
    return Dictionary(pairs["key"].combine_chunks(), pairs["value"].combine_chunks())


def _pairs(tables: list[pa.Table], key: str | None, value: str | None) -> pa.Table:
    if not tables or tables[0].num_columns < 2:
        raise PipedeckError(
            "The dictionary is empty, or has one column.", "It needs a column of keys and one of values."
        )
    rows = pa.concat_tables(tables, promote_options="permissive")
    names = rows.column_names
    key = find_column(key, names) if key else names[0]
    value = find_column(value, names) if value else next(name for name in names if name != key)
    return pa.table({"key": rows[key].cast(pa.string()), "value": rows[value]}).filter(rows[key].is_valid())


class Lookup(Follower):
    """Translate a column through a dictionary. A row with no match is kept, with an empty result, and counted."""

    column: str = Field(description="The column to look up.")
    into: str = Field(description="The column for the result. A fuzzy match adds its score, as INTO_score.")
    dictionary: dict[str, Any] | str | None = Field(
        None, description="Values by key, written here, or the path of a file with a header."
    )
    dataset: str | None = Field(None, description="In place of `dictionary`: a dataset of rows.")
    key: str | None = Field(None, description="The file's or dataset's column of keys; by default the first.")
    value: str | None = Field(None, description="Its column of values; by default the next.")
    match: Literal["exact", "regex", "fuzzy"] = Field(
        "exact", description="regex: keys are patterns, and the first that is found in the text wins."
    )
    ignore_case: bool = Field(False, description="Ignore letter case and spacing. A fuzzy match always does.")
    min_score: float = Field(85, ge=0, le=100, description="How alike a fuzzy match must be, from 0 to 100.")

    @model_validator(mode="before")
    @classmethod
    def _naming_a_place(cls, settings: Any) -> Any:
        """`dictionary: {file: brands.csv}` names a file. As a dictionary of one word it would miss every row."""
        match settings:
            case {"dictionary": {"file": str(path), **rest} | {"path": str(path), **rest}} if (
                rest.keys() <= _COLUMNS
            ):
                return settings | rest | {"dictionary": path}
            case {"dictionary": {"dataset": str(name), **rest}} if rest.keys() <= _COLUMNS:
                return settings | rest | {"dictionary": None, "dataset": name}
        return settings

    @model_validator(mode="after")
    def _has_one_dictionary(self) -> Self:
        if (self.dictionary is None) == (self.dataset is None):
            raise ValueError("give either `dictionary` or `dataset`")
        return self

    @property
    def traits(self) -> Traits:
        address = self.dictionary if isinstance(self.dictionary, str) else self.dataset or ""
        return Traits(address=address, has_reference=bool(address))

    def wire(self, step: str) -> Input:
        return Input(step, carries=unchanged(self.into, f"{self.into}_score"))

    def read_reference(self, run: StepRun) -> Table:
        if isinstance(self.dictionary, str):
            found = from_file(run.path(self.dictionary), self.key, self.value, run.workspace.timezone.key)
        else:
            found = from_dataset(run.workspace, str(self.dataset), self.key, self.value)
        return Table.unpack(pa.table({"key": found.keys, "value": found.values}), Shape(key=("key",)))

    def start(self, run: StepRun) -> Stage:
        if isinstance(self.dictionary, dict):
            return _LookingUp(self, run, from_mapping(self.dictionary))
        assert run.reference is not None
        return _LookingUp(
            self, run, Dictionary(*(values.combine_chunks() for values in run.reference.data.columns))
        )


class _LookingUp(Stage):
    def __init__(self, step: Lookup, run: StepRun, dictionary: Dictionary) -> None:
        self._step, self._run, self._values = step, run, dictionary.values
        self._keys = dictionary.keys if step.match == "regex" else self._comparable(dictionary.keys)
        self._texts = _Index(self._keys, self._values)
        self._nearest: dict[str, tuple[int | None, float | None]] = {}
        self._misses: Counter[str] = Counter()

    def receive(self, table: Table) -> Iterator[Table]:
        """Each distinct text is matched once."""
        column = table.column(self._step.column)
        texts = column.cast(pa.string()).combine_chunks().dictionary_encode()
        distinct, scores = self._comparable(texts.dictionary), None
        if self._step.match == "fuzzy":
            entries, scores = self._fuzzy(distinct)
        elif self._step.match == "regex":
            entries = self._regex(distinct)
        elif is_number(column.type):
            entries = self._numbers.find(_without_idle_zeros(distinct))
        else:
            entries = self._texts.find(distinct)
        entries = entries.take(texts.indices)
        self._count(texts, entries)
        table = table.with_column(self._step.into, self._values.take(entries))
        yield (
            table
            if scores is None
            else table.with_column(f"{self._step.into}_score", scores.take(texts.indices))
        )

    def _comparable(self, texts: pa.Array) -> pa.Array:
        if not (self._step.ignore_case or self._step.match == "fuzzy"):
            return texts
        return pc.utf8_lower(pc.utf8_trim_whitespace(pc.replace_substring_regex(texts, r"[\s\x{a0}]+", " ")))

    @cached_property
    def _numbers(self) -> "_Index":
        keys = _without_idle_zeros(self._keys)
        return self._texts if keys == self._keys else _Index(keys, self._values)

    def _regex(self, texts: pa.Array) -> pa.Array:
        entries = pa.nulls(len(texts), pa.int64())
        for entry, pattern in enumerate(self._keys.to_pylist()):
            try:
                found = pc.match_substring_regex(texts, pattern, ignore_case=self._step.ignore_case)
            except pa.ArrowInvalid as error:
                raise PipedeckError(
                    f"The key {pattern} is not a pattern: {error}.", "Patterns are RE2's."
                ) from error
            entries = pc.coalesce(entries, pc.if_else(found, entry, None))
        return entries

    def _fuzzy(self, texts: pa.Array) -> tuple[pa.Array, pa.Array]:
        from rapidfuzz import fuzz, process

        keys = self._keys.to_pylist()
        found = []
        for text in texts.to_pylist():
            if text not in self._nearest:
                best = process.extractOne(
                    text, keys, scorer=fuzz.token_sort_ratio, score_cutoff=self._step.min_score
                )
                self._nearest[text] = (best[2], round(best[1], 1)) if best else (None, None)
            found.append(self._nearest[text])
        return pa.array([entry for entry, _ in found], pa.int64()), pa.array(
            [score for _, score in found], pa.float64()
        )

    def _count(self, texts: pa.Array, entries: pa.Array) -> None:
        self._run.log.count("matched", len(entries) - entries.null_count)
        self._run.log.count("missed", entries.null_count)
        missed = pc.value_counts(texts.filter(entries.is_null()).drop_null().dictionary_decode())
        commonest = missed.sort("descending", by="counts")[:_MISSES_COUNTED].to_pylist()
        self._misses.update({miss["values"]: miss["counts"] for miss in commonest})

    def finish(self, held: Mapping[str, Spool]) -> tuple[()]:
        if self._misses:
            named = ", ".join(
                f"{text[:80]} ({count:,})" for text, count in self._misses.most_common(_MISSES_NAMED)
            )
            self._run.log.warn(
                f"no match for {counted(self._run.log.notes['missed'], 'row')}; the commonest: {named}"
            )
        return ()


class _Index:
    """Finds keys by bisection, since Arrow would hash a dictionary of millions again for each round."""

    def __init__(self, keys: pa.Array, values: pa.Array) -> None:
        self._order = pc.array_sort_indices(keys)
        self._sorted = keys.take(self._order)
        if pc.any(pc.equal(self._sorted[1:], self._sorted[:-1])).as_py():
            _require_one_value_for_each_key(keys, values)

    def find(self, texts: pa.Array) -> pa.Array:
        places = pc.search_sorted(self._sorted, texts)
        places = pc.if_else(pc.less(places, len(self._sorted)), places, None)
        return self._order.take(pc.if_else(pc.equal(self._sorted.take(places), texts), places, None))


def _without_idle_zeros(numbers: pa.Array) -> pa.Array:
    """A column of numbers no longer knows that 1.5 was written 1.50, as the dictionary may have it."""
    if not pc.any(pc.match_substring(numbers, ".")).as_py():
        return numbers
    return pc.replace_substring_regex(numbers, r"^(-?\d+)(?:\.0*|(\.\d*[1-9])0+)$", r"\1\2")


def _require_one_value_for_each_key(keys: pa.Array, values: pa.Array) -> None:
    known: dict[str, object] = {}
    for key, value in zip(keys.to_pylist(), values.to_pylist(), strict=True):
        if known.setdefault(key, value) != value:
            raise PipedeckError(f"The dictionary gives both {known[key]} and {value} for {key}.", "Keep one.")
