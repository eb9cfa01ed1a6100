"""A table that pages from the API, and stays smooth at any number of rows."""

from collections.abc import Callable, Sequence
from typing import Any

from PySide6.QtCore import QEvent, QItemSelectionModel, QModelIndex, QObject, Qt, Signal
from PySide6.QtGui import QGuiApplication, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QFrame, QHeaderView, QScrollBar, QTableView, QWidget

from deltadesk.core.errors import DeltaDeskError
from deltadesk.gui.tasks import TaskRunner
from deltadesk.gui.widgets.layout import column, row
from deltadesk.gui.widgets.notices import EmptyState
from deltadesk.gui.widgets.table.copying import as_tabbed
from deltadesk.gui.widgets.table.delegate import CellDelegate
from deltadesk.gui.widgets.table.model import FRAME, PAGE, Fetch, PagedModel, Rows, fetch_pages

ROW_HEIGHT = 30
_FRAME_MARGIN = 500  # rows from the frame's edge at which it slides


class PagedTable(QFrame):
    """Its signals hand back a row's entry in `Rows.items`, or else the row."""

    loaded = Signal(object)  # the first `Rows` of each load
    selected = Signal(object)  # the current row, or None
    activated = Signal(object)  # a double click or Enter
    clicked = Signal(object)

    def __init__(self, tasks: TaskRunner, name: str, *, stretch: str = "") -> None:
        """`stretch` names the column that takes the spare width. Change `empty` with its `say`."""
        super().__init__()
        self._tasks, self._stretch = tasks, stretch
        self.identity: Callable[[Any], object] = lambda item: item  # what finds the selected row after a refresh
        self.setProperty("role", "table")
        self.model = PagedModel(tasks, self)
        self.view = QTableView()
        self.view.setAccessibleName(name)
        self._delegate = CellDelegate(self.model, self)
        self._bar = QScrollBar()  # spans all rows, while the view's own spans only the model's frame
        self._awaits_selected = False  # the selected row's page has not come yet
        self.empty = EmptyState("tray", "Nothing to show")
        self._problem = EmptyState()
        self.setLayout(column(row(self.view, self._bar, spacing=0), self.empty, self._problem, spacing=0, margin=1))
        self._set_up_view()
        self._present(self.view)
        self.model.failed.connect(self.show_error)

    def show_pages(self, fetch: Fetch, *, keep_place: bool = False, at_end: bool = False) -> None:
        """What is shown stays until the first page has come. `keep_place` is for a refresh of the same rows."""
        page = self._bar.value() // PAGE if keep_place else 0

        def first_pages() -> dict[int, Rows]:
            pages = fetch_pages(fetch, [page])
            last = max(pages[page].total - 1, 0) // PAGE
            around = (last - 1, last) if at_end or page > last else (page + 1,) if keep_place else ()
            pages |= fetch_pages(fetch, [near for near in around if 0 <= near <= last and near != page])
            return {number: rows for number, rows in pages.items() if number <= last}

        def show(pages: dict[int, Rows]) -> None:
            self._restart(fetch, pages, keep_place, at_end)

        if not keep_place and not self.empty.isHidden():
            self._present(None)  # its words may be untrue of the rows that are coming
        self._tasks.run(self, first_pages, show, self.show_error, key="first")

    def show_rows(
        self,
        columns: Sequence[str],
        rows: Sequence[Sequence[object]],
        items: Sequence[Any] = (),
        *,
        keep_place: bool = False,
    ) -> None:
        """For rows that are already at hand."""

        def fetch(offset: int, limit: int) -> Rows:
            return Rows(columns, rows[offset : offset + limit], len(rows), items[offset : offset + limit])

        self._tasks.drop(self, "first")
        pages = {start // PAGE: fetch(start, PAGE) for start in range(0, len(rows) or 1, PAGE)}
        self._restart(fetch, pages, keep_place, False)

    def show_error(self, error: DeltaDeskError) -> None:
        self._problem.say("warning-circle", error.problem, f"{error.effect} {error.remedy}".strip())
        self._present(self._problem)

    @property
    def total(self) -> int:
        return self.model.total

    @property
    def at_end(self) -> bool:
        return self._bar.value() == self._bar.maximum()

    def current(self) -> Any:
        rows = self._selected_rows()
        index = self.view.currentIndex().row() + self.model.base
        return self.model.item(index if index in rows else rows[0]) if rows else None

    def selection(self) -> list[Any]:
        """The selected rows that have been fetched."""
        return [item for number in self._selected_rows() if (item := self.model.item(number)) is not None]

    def select_row(self, number: int) -> None:
        if 0 <= number < self.total:
            if not self._bar.value() <= number < self._bar.value() + self._bar.pageStep():
                self.scroll_to(number)
            self._set_current(number, max(self.view.currentIndex().column(), 0))

    def fit_height(self) -> None:
        """For a few rows inside something that scrolls: be just tall enough for them all."""
        self.view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.view.horizontalHeader().ensurePolished()
        self.setFixedHeight(
            self.view.horizontalHeader().sizeHint().height() + self.total * ROW_HEIGHT + 2 * self.frameWidth() + 4
        )

    def scroll_to(self, number: int) -> None:
        self._bar.setValue(number)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._fit_bar()
        if event.type() != QEvent.Type.KeyPress or not isinstance(event, QKeyEvent):
            return False
        if event.matches(QKeySequence.StandardKey.Copy):
            self._copy()
        elif event.matches(QKeySequence.StandardKey.MoveToEndOfDocument):
            self.select_row(self.total - 1)
        elif event.matches(QKeySequence.StandardKey.MoveToStartOfDocument):
            self.select_row(0)
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._announce(self.activated, self.view.currentIndex())
        else:
            return False
        return True

    def _set_up_view(self) -> None:
        view, header = self.view, self.view.horizontalHeader()
        view.setModel(self.model)
        view.setItemDelegate(self._delegate)
        view.setShowGrid(False)
        view.setTabKeyNavigation(False)
        view.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        view.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        view.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerItem)
        view.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        view.verticalHeader().hide()
        view.verticalHeader().setDefaultSectionSize(ROW_HEIGHT)
        header.setHighlightSections(False)
        header.setSectionsClickable(False)
        view.installEventFilter(self)
        view.verticalScrollBar().valueChanged.connect(self._view_scrolled)
        view.verticalScrollBar().rangeChanged.connect(self._fit_bar)
        self._bar.valueChanged.connect(self._bar_moved)
        view.selectionModel().selectionChanged.connect(self._selection_changed)
        self.model.dataChanged.connect(self._page_came)
        view.doubleClicked.connect(lambda index: self._announce(self.activated, index))
        view.clicked.connect(lambda index: self._announce(self.clicked, index))

    def _restart(self, fetch: Fetch, pages: dict[int, Rows], keep_place: bool, at_end: bool) -> None:
        first = next(iter(pages.values()))
        same = keep_place and list(first.columns) == self.model.columns and self.total > 0
        top, chosen = (self._bar.value(), self._selected_rows()) if keep_place else (0, [])
        was, across = self.current(), self.view.horizontalScrollBar().value()
        self.model.restart(fetch, pages, self.model.base if keep_place else 0)
        self._present(self.view if first.total else self.empty)
        self._size_columns(first, grow_only=same)
        self.view.doItemsLayout()
        self._fit_bar()
        self._bar.setValue(self._bar.maximum() if at_end else top)
        self._bar_moved(self._bar.value())
        if was is not None:
            self._select_again(was, range(max(chosen[0] - PAGE, 0), chosen[0] + PAGE) if chosen else range(0))
        self.view.horizontalScrollBar().setValue(across if same else 0)
        self.loaded.emit(first)

    def _select_again(self, was: object, near: range) -> None:
        """The selection follows its record, never its position: another record may stand there now."""
        for number in near:
            if (item := self.model.item(number)) is not None and self.identity(item) == self.identity(was):
                self._set_current(number, 0)
                return
        self.selected.emit(None)

    def _present(self, shown: QWidget | None) -> None:
        # Hide first: showing a widget lays out its ancestors at once, and they would make room for two.
        for widget in (self.view, self.empty, self._problem):
            if widget is not shown:
                widget.hide()
        if shown:
            shown.show()
        self._fit_bar()

    def _size_columns(self, rows: Rows, *, grow_only: bool) -> None:
        header = self.view.horizontalHeader()
        header.setSectionResizeMode(QHeaderView.ResizeMode.Interactive)
        header.setStretchLastSection(False)
        for at in range(len(rows.columns)):
            width = self._delegate.column_width(rows, at)
            header.resizeSection(at, max(width, header.sectionSize(at)) if grow_only else width)
        if self._stretch in rows.columns:
            header.setSectionResizeMode(list(rows.columns).index(self._stretch), QHeaderView.ResizeMode.Stretch)
        else:
            header.setStretchLastSection(bool(rows.columns) and not self.model.right[-1])

    def _fit_bar(self) -> None:
        inner = self.view.verticalScrollBar()
        self._bar.setPageStep(max(self.view.viewport().height() // ROW_HEIGHT, 1))
        self._bar.setMaximum(inner.maximum() + self.total - self.model.rowCount())
        self._bar.setVisible(self._bar.maximum() > 0 and not self.view.isHidden())

    def _view_scrolled(self, top: int) -> None:
        self._bar.setValue(self.model.base + top)

    def _bar_moved(self, top: int) -> None:
        base = self.model.base
        if not _FRAME_MARGIN <= top - base <= FRAME - _FRAME_MARGIN:
            self.model.slide(top - FRAME // 2)
        if self.model.base != base:
            current, had_selection = self.view.currentIndex(), self.view.selectionModel().hasSelection()
            self.view.selectionModel().clear()
            if had_selection:
                self._set_current(base + current.row(), current.column())
            self.view.viewport().update()
        self.view.verticalScrollBar().setValue(top - self.model.base)

    def _set_current(self, number: int, at: int) -> None:
        flags = QItemSelectionModel.SelectionFlag
        self.view.setAutoScroll(False)
        self.view.selectionModel().setCurrentIndex(
            self.model.index(number - self.model.base, at), flags.ClearAndSelect | flags.Rows
        )
        self.view.setAutoScroll(True)

    def _selected_rows(self) -> list[int]:
        ranges, base = self.view.selectionModel().selection(), self.model.base
        parts = map(ranges.at, range(ranges.size()))
        return sorted({base + number for part in parts for number in range(part.top(), part.bottom() + 1)})

    def _selection_changed(self) -> None:
        current = self.current()
        self._awaits_selected = current is None and self.view.selectionModel().hasSelection()
        self.selected.emit(current)

    def _page_came(self) -> None:
        if self._awaits_selected:
            self._selection_changed()

    def _announce(self, signal: Any, index: QModelIndex) -> None:
        if index.isValid() and (item := self.model.item(self.model.base + index.row())) is not None:
            signal.emit(item)

    def _copy(self) -> None:
        numbers, fetch = self._selected_rows(), self.model.fetch
        if numbers and fetch:
            self._tasks.run(self, lambda: as_tabbed(fetch, numbers), QGuiApplication.clipboard().setText, key="copy")
