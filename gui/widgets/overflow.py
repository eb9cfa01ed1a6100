"""Keeps a window within a small screen, whatever it has to show."""

from PySide6.QtCore import QEvent, QSize, Qt
from PySide6.QtWidgets import QScrollArea, QWidget


class Overflow(QScrollArea):
    """Its content fills it, and scrolls only where it cannot be squeezed in.

    Qt would enlarge the window instead, for good, and even for a state that lasts one turn of the event loop.
    """

    def __init__(self, content: QWidget) -> None:
        super().__init__()
        self._content = content
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setWidget(content)

    def viewportEvent(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Resize, QEvent.Type.Show):
            self._fit()
        return super().viewportEvent(event)

    def _fit(self) -> None:
        """`widgetResizable` would take the preferred height for the least, wherever a label wraps."""
        room = self.viewport().size()
        least = self._least(room.width())
        self._content.resize(room.expandedTo(self._ample(room.width()) if least.height() > room.height() else least))

    def _least(self, width: int) -> QSize:
        least, layout = self._content.minimumSizeHint(), self._content.layout()
        assert layout
        return least.expandedTo(QSize(0, layout.totalMinimumHeightForWidth(max(width, least.width()))))

    def _ample(self, width: int) -> QSize:
        content, least = self._content, self._least(width)
        wrapped = content.heightForWidth(max(width, least.width()))
        return least.expandedTo(QSize(0, wrapped if content.hasHeightForWidth() else content.sizeHint().height()))


class GrowingOverflow(Overflow):
    """Enlarges its window as its content needs, up to the size `most`, and only then scrolls."""

    def __init__(self, content: QWidget, most: QSize) -> None:
        self._most = most
        super().__init__(content)

    def minimumSizeHint(self) -> QSize:
        return self._least(self.width()).boundedTo(self._most)

    def sizeHint(self) -> QSize:
        return self._ample(self.width()).boundedTo(self._most)

    def _fit(self) -> None:
        super()._fit()
        self.updateGeometry()
