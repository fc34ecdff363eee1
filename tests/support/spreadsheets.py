"""Workbooks for tests."""

from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

from openpyxl import Workbook


def workbook(change=lambda book: None, **sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(content := BytesIO())
    return content.getvalue()


def with_first_sheet_edited(content, old, new):
    with ZipFile(BytesIO(content)) as source, ZipFile(edited := BytesIO(), "w", ZIP_DEFLATED) as target:
        for name in source.namelist():
            part = source.read(name)
            if name.endswith("sheet1.xml"):
                assert old in part
                part = part.replace(old, new)
            target.writestr(name, part)
    return edited.getvalue()
