"""A formula with no stored result never passes for an empty cell."""

import io
import re
import zipfile

import pytest

from core.errors import PipedeckError
from core.formats.documents.bare_formulas import bare_formulas
from core.sensors.calibration.sheet import cells_in
from tests.support.files import workbook, zipped

FILES = {"use": "read_files", "path": "log.xlsx"}
ROWS = [[None, "depth", "twice"], [None, 1.5, 3], [None, 2.5, "=B3*2"]]


def test_it_fails_the_run_unless_its_column_is_dropped(deck):
    deck.write("log.xlsx", workbook(Notes=[["by hand"]], Log=ROWS))

    assert "cell C3 (twice) has no stored result" in deck.run(FILES, status="failed").error
    assert deck.output(FILES | {"drop": "twice"}) == [{"depth": 1.5}, {"depth": 2.5}]


def test_rows_of_nothing_but_formulas_are_noticed(deck):
    deck.write("log.xlsx", workbook(Log=[["depth", "twice"], ["=1", "=2"]]))

    assert "cell A2" in deck.run(FILES, status="failed").error


def test_one_on_another_sheet_does_no_harm(deck):
    deck.write("log.xlsx", workbook(Log=ROWS[:2], Sums=[[None], [None, "=Log!B2"]]))

    assert deck.output(FILES) == [{"depth": 1.5, "twice": 3}]


def test_a_result_of_empty_text_is_a_result(deck):
    with zipfile.ZipFile(io.BytesIO(workbook(Log=ROWS))) as archive:
        parts = {
            name: archive.read(name).replace(b'"C3"><f>', b'"C3" t="str"><f>') for name in archive.namelist()
        }
    deck.write("log.xlsx", zipped(parts))

    assert [row["twice"] for row in deck.output(FILES)] == [3, None]


def test_a_register_names_its_cell():
    with pytest.raises(PipedeckError, match="cell B2 has no stored result"):
        cells_in(workbook(Register=[["sensor", "G"], ["PZ", "=1/3"]]))


def rewritten(book, rewrite):
    with zipfile.ZipFile(io.BytesIO(book)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    return zipped(parts | {sheet: rewrite(parts[sheet])})


def test_one_is_found_where_tags_have_a_prefix(deck):
    def with_prefix(xml):
        return re.sub(rb"<(/?)(?=\w)", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x=")

    deck.write("log.xlsx", rewritten(workbook(Log=ROWS), with_prefix))

    assert "cell C3" in deck.run(FILES, status="failed").error


def test_all_are_found_in_a_sheet_of_several_megabytes():
    formula = "=" + "+".join(["1"] * 500)
    book = workbook(Log=[[row, formula] for row in range(3000)])

    assert [cell.row for cell in bare_formulas(book, "Log")] == list(range(1, 3001))
