"""A source written as docs/architecture.md says, and known to nothing but the catalog."""

from datetime import timedelta

import pyarrow as pa
from pydantic import Field

from core.engine.step import Source
from core.engine.traits import Reads, Traits
from core.progress.positions import Positions
from core.tables.table import Shape, Table


class ReadClock(Source):
    """Give a row for each full hour."""

    hours: int = Field(description="How many hours back the first run goes.")

    @property
    def traits(self):
        return Traits(address="the clock", reads=Reads.NEW, has_window=True)

    def read(self, run):
        positions, now = Positions(run), run.now().replace(minute=0, second=0, microsecond=0)
        times = [now - timedelta(hours=ago) for ago in reversed(range(self.hours))]
        if run.window:
            times = [at for at in times if run.window.since <= at <= run.window.until]
        elif position := positions.known.get(""):
            times = [at for at in times if at > position.last_reading]
        data = pa.table({"at": pa.array(times, pa.timestamp("us", "UTC"))})
        table = Table(data, run.origins.of_lines("the clock", len(times)), Shape(("at",), "at"))
        positions.advance(table)
        yield table
