"""The settings of a `sensors` step."""

from datetime import timedelta
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from core.clock import span_micros
from core.durations import Duration
from core.models import Settings
from core.sensors.calibration.formulas import RAW, template_of
from core.sensors.quality.rules import QualityRule, flat_reach


class Rating(BaseModel):
    """A table that turns a level into a flow, or any reading into a value."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    table: str | list[tuple[float, float]] = Field(
        description="Pairs of a reading and its value, or the path of a file with these two columns."
    )
    scale: Literal["straight", "log"] = Field("straight", description="How the line runs between two points.")
    offset: float = Field(0, description="On a log scale: the reading at which the value would be zero.")


class SensorSettings(Settings):
    register_path: str = Field(
        alias="register", description="The CSV file or workbook with a row for each sensor and period."
    )
    sheet: str | None = Field(None, description="The workbook's sheet; by default the first.")
    inputs: dict[str, Duration] = Field(
        {},
        description="The register's columns that name another sensor, and how far away its reading may be.",
    )
    formulas: dict[str, str] = Field(
        {}, description="Expressions by name, for the register's `formula` column."
    )
    ratings: dict[str, Rating] = Field({}, description="Tables by name, for rating(raw, 'NAME').")
    tests: list[QualityRule] = Field([], description="Quality tests. A reading gets the worst of its flags.")
    value: str | None = Field(
        None, description="In a source with a row for each channel: the column of readings, if it is unclear."
    )
    wait: Duration = Field(
        timedelta(hours=1),
        description="A target that cannot take corrections gets a reading once its inputs and its next reading "
        "are in, or this long after it was read.",
    )

    @model_validator(mode="after")
    def _has_formulas(self) -> Self:
        for name, formula in self.formulas.items():
            try:
                template_of(formula)
            except ValueError as error:
                raise ValueError(f"in the formula {name}, {error}") from None
        return self

    @property
    def named_columns(self) -> list[str]:
        """Those that the register needs for the formulas, the inputs and the tests."""
        used = (name for formula in self.formulas.values() for name in template_of(formula).names)
        constants = [
            name for name in used if name.lower() != RAW and name[0] != "#" and name not in self.ratings
        ]
        return [*constants, *self.inputs, *(column for rule in self.tests for column in rule.columns)]

    @property
    def looks_at_neighbours(self) -> bool:
        return any(rule.spike or rule.rate for rule in self.tests)

    @property
    def looks_back(self) -> int:
        """How far back the longest `flat_for` looks, in microseconds."""
        durations = [each for rule in self.tests if rule.flat_for for _, each in rule.flat_for.by_flag()]
        return flat_reach(span_micros(max(durations, default=timedelta())))
