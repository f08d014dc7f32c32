"""Reads a text or bytes as the product would read a file of them."""

import io
import zipfile

import openpyxl
import pytest

from core.operations.admin.config import set_setting
from core.operations.authoring.files import peek


@pytest.fixture
def look(workspace, tmp_path):
    def look(content, name="data.txt", **settings):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return peek(workspace, path, settings, None)

    return look


def column(found, name):
    return [row[name] for row in found.rows]


def values(found):
    return [list(row.values()) for row in found.rows]


def names(found):
    return [each.name for each in found.columns]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def set_zone(workspace, zone):
    set_setting(workspace, "timezone", zone)


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()
