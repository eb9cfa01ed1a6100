"""Rows as text for a spreadsheet."""

import csv
import io

from deltadesk.gui.widgets.table.cells import as_text
from deltadesk.gui.widgets.table.model import Fetch


def as_tabbed(fetch: Fetch, numbers: list[int]) -> str:
    """The rows with these ascending numbers. More than one get the column names above them."""
    first = numbers[0]
    found = fetch(first, numbers[-1] - first + 1)
    rows = [found.rows[number - first] for number in numbers if number - first < len(found.rows)]
    lines = [found.columns, *rows] if len(rows) > 1 else rows
    text = io.StringIO()
    csv.writer(text, "excel-tab", lineterminator="\n").writerows(map(_inert, values) for values in lines)
    return text.getvalue().removesuffix("\n")


def _inert(value: object) -> str:
    """Pasted into a spreadsheet, text must not run as a formula."""
    text = as_text(value)
    number = text.lstrip("+-").replace(".", "", 1).isdigit()
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) and not number else text
