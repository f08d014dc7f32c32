"""Finds the formulas of an xlsx file that have no stored result, as a program often writes them."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import NamedTuple

from core.errors import PipedeckError

_BARE = rb"<~c ([^<>]*)>\s*<~f\b[^<>]*(?:/>|>[^<]*</~f>)\s*(<~v ?/>|<~v></~v>)?\s*</~c>"
"""~ stands for the prefix of the sheet's tags, such as x:. Most have none."""
_ROOT = re.compile(rb"<(\w+:|)worksheet\b")
_ADDRESS = re.compile(rb'\br="([A-Z]{1,3})(\d{1,7})"')
_BLOCK_BYTES = 2**20


class BareFormula(NamedTuple):
    address: str
    row: int
    column: int
    """Both count from one."""


def bare_formulas(content: bytes, sheet: str) -> Iterator[BareFormula]:
    """The reader of workbooks gives these cells as empty ones."""
    for cell in _bare_cells(_sheet_xml(content, sheet)):
        gave_empty_text = b't="str"' in cell[1] and cell[2]
        if not gave_empty_text and (address := _ADDRESS.search(cell[1])):
            column = sum((letter - ord("@")) * 26**at for at, letter in enumerate(address[1][::-1]))
            yield BareFormula((address[1] + address[2]).decode(), int(address[2]), column)


def no_result(place: str, alternative: str = "") -> PipedeckError:
    return PipedeckError(
        f"The formula in {place} has no stored result.",
        f"Open the workbook in a spreadsheet and save it, which stores the results. {alternative}".strip(),
    )


def _bare_cells(blocks: Iterator[bytes]) -> Iterator[re.Match[bytes]]:
    first, rest = next(blocks, b""), b""
    prefix = root[1] if (root := _ROOT.search(first)) else b""
    bare, formula = (re.compile(pattern.replace(b"~", prefix)) for pattern in (_BARE, rb"<~f\b"))
    for block in chain([first], blocks):
        cells, end, rest = (rest + block).rpartition(b"</%bc>" % prefix)
        if formula.search(cells):  # This takes a tenth of the time of the whole pattern.
            yield from bare.finditer(cells + end)


def _sheet_xml(content: bytes, sheet: str) -> Iterator[bytes]:
    """In blocks. There are none for other kinds of workbook, which only spreadsheets write."""
    from lxml import etree

    if not content.startswith(b"PK"):
        return
    parser = etree.XMLParser(resolve_entities=False)
    with zipfile.ZipFile(io.BytesIO(content)) as archive, suppress(KeyError, etree.XMLSyntaxError):
        book = etree.fromstring(archive.read("xl/workbook.xml"), parser)
        links = etree.fromstring(archive.read("xl/_rels/workbook.xml.rels"), parser)
        link = book.xpath("string(//*[local-name()='sheet'][@name=$n]/@*[local-name()='id'])", n=sheet)
        target = links.xpath("string(*[@Id=$link]/@Target)", link=link)
        with archive.open(posixpath.join("/xl", str(target)).lstrip("/")) as xml:
            yield from iter(partial(xml.read, _BLOCK_BYTES), b"")
