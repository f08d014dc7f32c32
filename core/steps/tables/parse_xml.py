from functools import cached_property

from pydantic import Field

from core.formats.documents.xml_documents import parse_xml, xml_records
from core.formats.settings import ReaderSettings
from core.intake.unnesting import Parse


class ParseXml(Parse):
    """Read the XML in a column, and give a row for each record, with the row's other columns.

    Attributes and child elements become columns, without their namespaces. Text that is not XML is a reject.
    """

    records: str | None = Field(None, description="The records' element, or its path; by default the root.")

    @cached_property
    def _reader(self) -> ReaderSettings:
        return ReaderSettings(records=self.records)

    def records_in(self, text: str) -> list[object]:
        document = parse_xml(text)
        return xml_records(document, self._reader)[0] if self.records else list(document.values())
