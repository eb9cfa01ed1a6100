"""Rows fetched a page at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QObject, QPersistentModelIndex, Qt, QTimer, Signal

from deltadesk.gui.tasks import TaskRunner
from deltadesk.gui.widgets.table.cells import aligns_right, as_text
from deltadesk.gui.widgets.text import tip

Index = QModelIndex | QPersistentModelIndex

PAGE = 100
# Qt's header keeps an entry for each row, which stalls the window at millions. So Qt sees a frame that slides.
FRAME = 10_000
_PAGES_KEPT = 40
_LONGEST_TIP = 2000
_ROOT = QModelIndex()
_DISPLAY, _TIP = Qt.ItemDataRole.DisplayRole.value, Qt.ItemDataRole.ToolTipRole.value
_SPOKEN, _ALIGNMENT = Qt.ItemDataRole.AccessibleTextRole.value, Qt.ItemDataRole.TextAlignmentRole.value


@dataclass(frozen=True)
class Rows:
    """One page. `total` counts all pages. `items` has, for each row, what the table's signals hand back."""

    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    total: int
    items: Sequence[Any] = ()


Fetch = Callable[[int, int], Rows]  # called with offset and limit, off the window's thread


def fetch_pages(fetch: Fetch, numbers: Sequence[int]) -> dict[int, Rows]:
    """Neighbours come in one call, because finding the place costs more than reading on."""
    if len(numbers) != 2 or abs(numbers[0] - numbers[1]) != 1:
        return {number: fetch(number * PAGE, PAGE) for number in numbers}
    first = min(numbers)
    both = fetch(first * PAGE, 2 * PAGE)
    return {
        first: replace(both, rows=both.rows[:PAGE], items=both.items[:PAGE]),
        first + 1: replace(both, rows=both.rows[PAGE:], items=both.items[PAGE:]),
    }


class PagedModel(QAbstractTableModel):
    failed = Signal(object)

    def __init__(self, tasks: TaskRunner, parent: QObject) -> None:
        super().__init__(parent)
        self._tasks = tasks
        self.fetch: Fetch | None = None
        self.columns: list[str] = []
        self.right: list[bool] = []
        self.total = 0
        self.base = 0  # the row at which the frame starts
        self._pages: dict[int, Rows] = {}
        self._wanted: list[int] = []

    def restart(self, fetch: Fetch, pages: dict[int, Rows], base: int) -> None:
        self._tasks.drop(self, "page")
        first = next(iter(pages.values()))
        self.beginResetModel()
        self.fetch, self._pages, self._wanted = fetch, pages, []
        self.columns, self.total = list(first.columns), first.total
        self.base = max(0, min(base, self.total - FRAME))
        filled = ((row[at] for row in first.rows if row[at] is not None) for at in range(len(self.columns)))
        self.right = [aligns_right(next(values, None)) for values in filled]
        self.endResetModel()

    def slide(self, base: int) -> None:
        self.base = max(0, min(base, self.total - FRAME))

    def row(self, number: int) -> Sequence[object] | None:
        """Row `number` of all rows, or None until its page has come."""
        page, at = divmod(number, PAGE)
        if (rows := self._pages.get(page)) is None:
            self._want(page)
            return None
        return rows.rows[at] if at < len(rows.rows) and len(rows.columns) == len(self.columns) else None

    def item(self, number: int) -> Any:
        page, at = divmod(number, PAGE)
        rows = self._pages.get(page)
        return (rows.items or rows.rows)[at] if rows and at < len(rows.rows) else None

    def rowCount(self, parent: Index = _ROOT) -> int:
        return min(self.total, FRAME)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return len(self.columns)

    def data(self, index: Index, role: int = _DISPLAY) -> Any:
        if role not in (_DISPLAY, _TIP, _SPOKEN) or (row := self.row(self.base + index.row())) is None:
            return None
        text = as_text(row[index.column()])
        if role == _TIP:
            return tip(text[:_LONGEST_TIP] + "…" * (len(text) > _LONGEST_TIP)) if len(text) > 20 else None
        return text

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _DISPLAY) -> Any:
        if role not in (_DISPLAY, _ALIGNMENT) or orientation != Qt.Orientation.Horizontal or section >= len(self.right):
            return None
        if role == _DISPLAY:
            return self.columns[section]
        side = Qt.AlignmentFlag.AlignRight if self.right[section] else Qt.AlignmentFlag.AlignLeft
        return (side | Qt.AlignmentFlag.AlignVCenter).value

    def _want(self, page: int) -> None:
        if page not in self._wanted:
            # Dragging the scroll bar passes many pages. Only the last two can still be on screen.
            self._wanted = [*self._wanted[-1:], page]
            QTimer.singleShot(0, self, self._load)

    def _load(self) -> None:
        fetch, missing = self.fetch, [page for page in self._wanted if page not in self._pages]
        if fetch and missing:
            self._tasks.run(self, lambda: fetch_pages(fetch, missing), self._receive, self.failed.emit, key="page")

    def _receive(self, pages: dict[int, Rows]) -> None:
        self._pages = dict([*self._pages.items(), *pages.items()][-_PAGES_KEPT:])
        self._wanted = [page for page in self._wanted if page not in pages]
        self.dataChanged.emit(self.index(0, 0), self.index(self.rowCount() - 1, self.columnCount() - 1))
