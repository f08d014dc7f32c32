"""The settings that every source shares."""

from datetime import date, timedelta
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field

from core.durations import Duration
from core.engine.settings import Names
from core.formats.values.columns import Type
from core.formats.values.time_patterns import checked_format
from core.formats.values.zone_names import zone_named
from core.models import Settings
from core.roles import Role

_TYPE_NAMES = {
    Type.INTEGER: ("int", "bigint"),
    Type.NUMBER: ("float", "double", "decimal", "real", "numeric"),
    Type.TEXT: ("string", "str", "varchar"),
    Type.TIME: ("timestamp", "datetime"),
    Type.BOOLEAN: ("bool",),
}


def _type(written: object) -> object:
    name = str(written).lower()
    return next((kind for kind, others in _TYPE_NAMES.items() if name in others), name)


class TypeSettings(Settings):
    """A column's type is settled by its first rows, and remembered.

    Whole numbers widen to decimals. Any other value that does not fit makes its row a reject. A new column is
    announced in the run's log, and a column that a file lacks is empty.

    Lists widen to JSON text once their members differ in type, or another kind of value comes. `explode` still
    takes them, and so do `len`, `[1]` and SQL's other functions of lists.

    **Values**

    - `007` and `12E3` stay text, and so do the names of series and values with a currency or a unit.
    - Decimal commas, thousands separators and negatives written `(5)` or `5-` are understood. If nothing
      shows whether `2.500` is 2500 or 2.5, the run asks for `decimal`. It is 2.5 in a file separated by
      commas, as `2,500` is in one separated by semicolons.
    - Empty cells are missing. In a column of numbers, so are `NAN`, `NA`, `n/a`, `null`, `INF`, `MM`, `-`,
      `#N/A` and the like, and a value that the file calls missing, as in `Missing value: -999`.
    - A fill value far outside the range of its column's readings makes a reject, until `missing` or
      `missing_in` decides. These are -99, -999 and so on, 9999 and longer runs of nines, also with decimals as
      in -999.9, and -999.25, -7999 and -8888. In a list of names with no time, only the negative ones count.

    **Times**

    - Several columns in `time` are replaced by one, `time`. Their headings tell the parts: year, month, day,
      day of the year, hour, minute (of the day, if there is no hour), second, `ms`, AM/PM and zone.
    - Known without help are ISO 8601, dates with the day, month or year first, month names of western Europe,
      two-digit years, 12-hour clocks, digits such as `2026031415`, Unix times, and counts from a start that
      the file gives. A date alone is midnight, and a period is its start.
    - The order of day and month is decided from the whole column, and remembered for that spelling. Dates
      with points have the day first unless a value rules that out.
    - `time_format` takes `dmy`, `mdy`, `ymd`, `unix`, `unix_ms`, `excel`, `hours since 2026-05-14` or a
      pattern such as `"%Y %j %H%M"`. Unix times are in UTC; for a logger that counts by its local clock, use
      `unix_local` or `unix_ms_local`.
    - A time in the hour that summer time skips is a reject. So is one from a clock that was never set: in
      1970, or early in 1980, 1990 or 2000, with no other readings for years around it.
    - Tables hold microseconds. Finer digits of a Parquet column `at` go to a column `at_nanoseconds`.

    **Zones.** The first of these that exists gives the zone:

    1. The row: an offset or a zone after the time, or a column such as `tz_cd`.
    2. The time's heading, such as `Date Time, GMT-04:00` or `Date-Time (PDT)`.
    3. A note in the preamble, another sheet, the document or an archive's readme.
    4. The step's `timezone`. An offset there outranks a region that the file names.
    5. The zone of a start time in the preamble, if it has one meaning.
    6. The workspace's.

    A zone is an offset, an IANA or Windows name, or an abbreviation, which is a fixed offset. If it has
    several meanings, as `CST` has, the workspace's country decides. If that does not, or the name cannot be
    read, the run asks for `timezone`. It also asks about `Eastern Standard Time` in a heading or a sentence, which may
    or may not follow summer time.
    """

    asks_in_timezone: ClassVar[bool] = False
    """Whether `timezone` also serves to write the times of requests."""

    time: Annotated[Names, Role.PARSED_COLUMNS] = Field(
        [], description="The column with each row's time, or several that together spell it."
    )
    time_format: Annotated[str, AfterValidator(checked_format)] | None = Field(
        None,
        description="How times are written, if in doubt: dmy, mdy, unix, a strptime pattern or seconds since DATE.",
    )
    timezone: Annotated[str, AfterValidator(zone_named)] | None = Field(
        None, description="The zone or offset of times that state none; by default the workspace's."
    )
    series: Annotated[Names, Role.PARSED_COLUMNS] = Field(
        [], description="The columns that tell one sensor's rows from another's."
    )
    max_future: Duration = Field(
        timedelta(days=1),
        description="Rows dated further ahead than this are rejects. Unless it is set, readings that are less "
        "far ahead are a problem.",
    )
    earliest: date | None = Field(
        None,
        description="Rows dated before this are rejects; by default those of a clock that was never set.",
    )
    types: dict[str, Annotated[Type, BeforeValidator(_type)]] = Field(
        {}, description="Types for columns whose values would suggest another, such as text for an id."
    )

    @property
    def unmeasured(self) -> list[str]:
        """The columns in which no number is a reading."""
        return self.series
