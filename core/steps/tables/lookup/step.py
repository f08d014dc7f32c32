import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from core.engine.context import StepRun
from core.engine.dictionaries import Translating
from core.engine.step import Follower, Stage
from core.engine.traits import Input, Traits, unchanged
from core.errors import PipedeckError, RequestError
from core.roles import Role
from core.steps.tables.lookup.adding import add_to_file, like
from core.steps.tables.lookup.dictionary import Dictionary, from_dataset, from_file, from_mapping
from core.tables.spelling import is_number
from core.tables.spool import Spool
from core.tables.table import ORIGIN, Shape, Table
from core.words import counted

_COLUMNS = {"key", "value"}
_SIGN = re.compile(r"[][\\.+*?()|{}^$]")
_MISSES_NAMED = 10
_MISSES_COUNTED = 10_000
_MISS = pa.schema({"text": pa.string(), "rows": pa.int64(), ORIGIN: pa.int64()})


class Lookup(Follower, Translating):
    """Translate a column through a dictionary. A row with no match is kept, with an empty result, and counted."""

    column: Annotated[str, Role.COLUMNS] = Field(description="The column to look up.")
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
        return Traits(address=address, has_dictionary=True, has_reference=bool(address))

    def wire(self, step: str) -> Input:
        return Input(step, carries=unchanged(self.into, f"{self.into}_score"))

    def read_reference(self, run: StepRun) -> Table:
        if isinstance(self.dictionary, str):
            found = from_file(run.path(self.dictionary), self.key, self.value, run.zone.key)
        else:
            found = from_dataset(run.workspace, str(self.dataset), self.key, self.value)
        return Table.unpack(pa.table({"key": found.keys, "value": found.values}), Shape(key=("key",)))

    def add_entry(self, key: str, value: str, folder: Path, zone: str) -> dict[str, Any]:
        if self.dictionary is None:
            raise RequestError(
                f"The dictionary is the dataset {self.dataset}.", "Add the entry to what feeds it."
            )
        if self.match == "regex":
            key = "^" + _SIGN.sub(r"\\\g<0>", key) + "$"
        if isinstance(self.dictionary, dict):
            self._require_new(key, from_mapping(self.dictionary))
            return {"dictionary": self.dictionary | {key: like(list(self.dictionary.values()), value)}}
        path = (folder / Path(self.dictionary).expanduser()).resolve()
        self._require_new(key, from_file(path, self.key, self.value, zone))
        add_to_file(path, (self.key, self.value), key, value, zone)
        return {}

    def _require_new(self, key: str, dictionary: Dictionary) -> None:
        """A second value for one key would fail every run."""
        at = pc.index(self.comparable(dictionary.keys), self.comparable(pa.array([key]))[0]).as_py()
        if at >= 0:
            raise RequestError(
                f"The dictionary already gives {dictionary.values[at]} for {dictionary.keys[at]}.",
                "To change that entry, edit the dictionary.",
            )

    def comparable(self, texts: pa.Array) -> pa.Array:
        if not (self.ignore_case or self.match == "fuzzy"):
            return texts
        return pc.utf8_lower(pc.utf8_trim_whitespace(pc.replace_substring_regex(texts, r"[\s\x{a0}]+", " ")))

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
        self._keys = dictionary.keys if step.match == "regex" else step.comparable(dictionary.keys)
        self._texts = _Index(self._keys, self._values)
        self._nearest: dict[str, tuple[int | None, float | None]] = {}
        self._misses = _MISS.empty_table()
        """The commonest texts, each with its count and the origin of its first row."""

    def receive(self, table: Table) -> Iterator[Table]:
        """Each distinct text is matched once."""
        column = table.column(self._step.column)
        texts = column.cast(pa.string()).combine_chunks().dictionary_encode()
        distinct, scores = self._step.comparable(texts.dictionary), None
        if self._step.match == "fuzzy":
            entries, scores = self._fuzzy(distinct)
        elif self._step.match == "regex":
            entries = self._regex(distinct)
        elif is_number(column.type):
            entries = self._numbers.find(_without_idle_zeros(distinct))
        elif self._step.ignore_case:
            # A dictionary may tell Maße from Masse, so the same spelling comes first.
            alike = pc.index_in(_folded(distinct), self._folded_keys).cast(pa.int64())
            entries = pc.coalesce(self._texts.find(distinct).cast(pa.int64()), alike)
        else:
            entries = self._texts.find(distinct)
        entries = entries.take(texts.indices)
        self._count(texts, entries, table.origins)
        table = table.with_column(self._step.into, self._values.take(entries))
        yield (
            table
            if scores is None
            else table.with_column(f"{self._step.into}_score", scores.take(texts.indices))
        )

    @cached_property
    def _folded_keys(self) -> pa.Array:
        return _folded(self._keys)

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

    def _count(self, texts: pa.Array, entries: pa.Array, origins: pa.Array) -> None:
        self._run.log.count("matched", len(entries) - entries.null_count)
        self._run.log.count("missed", entries.null_count)
        if not entries.null_count:
            return
        rows = pa.table([texts, pa.repeat(1, len(texts)), origins], _MISS.names)
        missed = rows.filter(pc.and_(entries.is_null(), texts.is_valid())).cast(_MISS)
        by_text = pa.concat_tables([self._misses, missed]).group_by("text", use_threads=False)
        counts = by_text.aggregate([("rows", "sum"), (ORIGIN, "first")]).rename_columns(_MISS.names)
        self._misses = counts.sort_by([("rows", "descending")])[:_MISSES_COUNTED]

    def finish(self, held: Mapping[str, Spool]) -> tuple[()]:
        if self._misses:
            commonest = self._misses[:_MISSES_NAMED].to_pylist()
            named = ", ".join(f"{miss['text'][:80]} ({miss['rows']:,})" for miss in commonest)
            self._run.log.warn(
                f"no match for {counted(self._run.log.notes['missed'], 'row')}; the commonest: {named}"
            )
            misses = self._misses.rename_columns([self._step.column, f"{self._step.column}_rows", ORIGIN])
            self._run.record_unmatched([Table.unpack(misses, Shape())], "not in the dictionary", len(misses))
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


def _folded(texts: pa.Array) -> pa.Array:
    """Lower case leaves apart what capitals join, as in STRASSE, and an accent that is typed by itself."""
    return pc.utf8_normalize(pc.utf8_upper(pc.replace_substring(texts, "ß", "ss")), "NFD")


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
