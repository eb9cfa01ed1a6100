"""A report's document as widgets."""

from collections.abc import Sequence
from typing import cast

from PySide6.QtCore import Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QLayout, QWidget

from deltadesk.core.reports.document import Bar, Block, Cell, Chart, Document, Facts, Lines, Notice, Table, shown
from deltadesk.gui.theme import XL, XS, L, M, S, Tone, colour
from deltadesk.gui.widgets.layout import STRETCH, boxed, clear, column, row, rule, scrolling, spaced_grid
from deltadesk.gui.widgets.notices import Banner
from deltadesk.gui.widgets.text import Label

_TOP = Qt.AlignmentFlag.AlignTop
_LONG_TEXT = 16
_FEW_COLUMNS = 6


class DocumentView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._shown: Document | None = None
        self._content = column(spacing=S, margin=L)
        self._sheet = boxed(self._content, "card")
        self._sheet.setAccessibleName("Report")
        self._area = scrolling(column(self._sheet))
        self._area.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._area.setAccessibleName("Pages of the report")
        self.setLayout(column(self._area))

    def empty(self) -> None:
        """While another report loads, or if it cannot, this one must not pass for it."""
        self._shown = None
        self._sheet.hide()
        self._area.verticalScrollBar().setValue(0)

    def show_document(self, document: Document) -> None:
        before, self._shown = self._shown, document
        if before and (before.sections, before.subtitle, before.head) == (
            document.sections,
            document.subtitle,
            document.head,
        ):
            return
        if before and before.title != document.title:
            self._area.verticalScrollBar().setValue(0)
        self._sheet.hide()  # In view, it would be laid out again after each label.
        clear(self._content)
        self._content.addWidget(Label(document.title, "heading", wrap=True))
        self._content.addWidget(Label(document.subtitle, "muted", wrap=True))
        for section in document.sections:
            self._content.addLayout(column(M, Label(section.title, "strong", wrap=True), rule(), spacing=XS))
            self._content.addLayout(column(*map(_block, section.blocks), spacing=L))
        self._content.addLayout(column(L, *(Label(line, "caption", wrap=True) for line in document.footer), STRETCH))
        self._sheet.show()


class _Bar(QWidget):
    def __init__(self, bar: Bar, largest: int) -> None:
        super().__init__()
        self._bar, self._share = bar, bar.value / largest
        self.setAccessibleName(f"{bar.label}: {shown(bar.value)}")
        self.setMinimumSize(120, 18)

    def paintEvent(self, event: QPaintEvent) -> None:
        length = max(round((self.width() - 80) * self._share), 2) if self._bar.value else 0
        with QPainter(self) as painter:
            painter.fillRect(0, 2, length, self.height() - 4, colour(self._bar.tone))
            beside = self.rect().adjusted(length + S * bool(length), 0, 0, 0)
            painter.drawText(beside, Qt.AlignmentFlag.AlignVCenter, shown(self._bar.value))


def _block(block: Block) -> QLayout:
    if isinstance(block, Lines):
        return column(Label("\n".join(block.lines), wrap=True))
    if isinstance(block, Notice):
        holder = boxed(column(banner := Banner("Outcome in the report")))  # Without a parent it would be a window.
        banner.say(block.title, block.detail, cast(Tone, block.tone))
        return column(holder)
    if isinstance(block, Facts):
        grid = spaced_grid(L, XS + 2, grow=1)
        for line, (name, value) in enumerate(block.facts):
            grid.addWidget(Label(name, "muted"), line, 0, _TOP)
            grid.addWidget(Label(value, wrap=True, name=name), line, 1)
        return grid
    return _table(block) if isinstance(block, Table) else _chart(block)


def _table(table: Table) -> QLayout:
    rows: list[Sequence[Cell]] = [table.header, *table.rows]
    grid = spaced_grid(S if len(table.header) > _FEW_COLUMNS else L, XS + 2)
    for across, cells in enumerate(zip(*rows, strict=True)):
        numeric, long = any(isinstance(cell, int) for cell in cells), any(len(shown(c)) > _LONG_TEXT for c in cells)
        grid.setColumnStretch(across, 100 * long)
        for down, cell in enumerate(cells):
            is_total = table.has_total and down == len(rows) - 1
            label = Label(shown(cell), "strong" if is_total else "body" if down else "muted", wrap=long)
            label.setAlignment(_TOP | (Qt.AlignmentFlag.AlignRight if numeric else Qt.AlignmentFlag.AlignLeft))
            grid.addWidget(label, down, across)
    grid.setColumnStretch(len(table.header), 1)
    return grid


def _chart(chart: Chart) -> QLayout:
    groups = row(spacing=XL)
    for title, bars in chart.groups:
        grid = spaced_grid(L, XS + 2, grow=1)
        for line, bar in enumerate(bars):
            grid.addWidget(Label(bar.label), line, 0)
            grid.addWidget(_Bar(bar, chart.largest), line, 1)
        groups.addLayout(column(Label(title, "muted"), grid, STRETCH), 1)
    return groups
