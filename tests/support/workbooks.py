"""The bytes of a workbook that holds the given rows."""

import io
import zipfile
from datetime import date
from xml.sax.saxutils import escape

import xlsxwriter


def xlsx(rows=None, *, hidden=(), options=None, **sheets):
    """A cell may be a function, which is called with the sheet, the row and the column."""
    file = io.BytesIO()
    settings = {"in_memory": True, "default_date_format": "yyyy-mm-dd hh:mm", **(options or {})}
    with xlsxwriter.Workbook(file, settings) as workbook:
        for name, grid in (sheets or {"Data": rows}).items():
            sheet = workbook.add_worksheet(name)
            sheet.hide() if name in hidden else sheet.activate()
            for row, values in enumerate(grid):
                for column, value in enumerate(values):
                    if callable(value):
                        value(sheet, row, column)
                    elif value is not None:
                        (sheet.write_string if isinstance(value, str) else sheet.write)(row, column, value)
    return file.getvalue()


def ods(rows):
    body = "".join(f"<table:table-row>{''.join(map(_ods_cell, row))}</table:table-row>" for row in rows)
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Data">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return file.getvalue()


def _ods_cell(value):
    match value:
        case None:
            return "<table:table-cell/>"
        case str():
            lines = "".join(f"<text:p>{line}</text:p>" for line in escape(value).split("\n"))
            return f'<table:table-cell office:value-type="string">{lines}</table:table-cell>'
        case bool():
            typed = f'"boolean" office:boolean-value="{str(value).lower()}"'
        case date():
            typed = f'"date" office:date-value="{value.isoformat()}"'
        case _:
            typed = f'"float" office:value="{value}"'
    return f"<table:table-cell office:value-type={typed}/>"
