from functools import cached_property

from pydantic import Field

from core.connections.http.settings import JmesPath
from core.formats.documents.json_documents import json_records, parse_json
from core.formats.settings import ReaderSettings
from core.intake.unnesting import Parse


class ParseJson(Parse):
    """Read the JSON in a column, and give a row for each record, with the row's other columns.

    Nested fields become columns such as `location_lat`. Text that is not JSON is a reject.
    """

    records: JmesPath = Field(
        "@", description="Where the records are, in JMESPath; by default the whole value."
    )

    @cached_property
    def _reader(self) -> ReaderSettings:
        return ReaderSettings(records=self.records)

    def records_in(self, text: str) -> list[object]:
        return json_records(parse_json(text), self._reader)[0]
