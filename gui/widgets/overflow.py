"""Keeps a window within a small screen, whatever it has to show."""

from PySide6.QtCore import QEvent, QSize, Qt
from PySide6.QtWidgets import QScrollArea, QWidget

_NO_ROOM = QSize(0, 0)


class Overflow(QScrollArea):
    """Its content fills it, and scrolls only where it cannot be squeezed in.

    Qt would enlarge the window instead, for good, and even for a state that lasts one turn of the event loop.
    """

    def __init__(self, content: QWidget, most: QSize = _NO_ROOM) -> None:
        """`most` is the room that it may ask of its window before it scrolls."""
        super().__init__()
        self._content, self._most = content, most
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setWidget(content)

    def minimumSizeHint(self) -> QSize:
        return self._least(self.width()).boundedTo(self._most)

    def sizeHint(self) -> QSize:
        return self._preferred(self.width()).boundedTo(self._most)

    def viewportEvent(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Resize, QEvent.Type.Show):
            self._fit()
        return super().viewportEvent(event)

    def _fit(self) -> None:
        room = self.viewport().size()
        least = self._least(room.width())
        size = room.expandedTo(least)
        if least.height() > room.height():
            size.setHeight(self._preferred(size.width()).height())
        self._content.resize(size)
        self.updateGeometry()

    def _least(self, width: int) -> QSize:
        """`widgetResizable` would take the preferred height for the least, wherever a label wraps."""
        least, layout = self._content.minimumSizeHint(), self._content.layout()
        assert layout
        return least.expandedTo(QSize(0, layout.totalMinimumHeightForWidth(max(width, least.width()))))

    def _preferred(self, width: int) -> QSize:
        content = self._content
        height = content.heightForWidth(width) if content.hasHeightForWidth() else content.sizeHint().height()
        return self._least(width).expandedTo(QSize(0, height))
