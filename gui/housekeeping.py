"""Keeps Python's threads and its garbage collector out of the window's way."""

import builtins
import gc
import sys

from PySide6.QtCore import QObject, QTimer

# Qt takes Python's lock for each call into Python, hundreds of times in one repaint, and a busy task makes each wait.
_SWITCH_SECONDS = 0.0002
_MANY_MODULES = 20


def import_quickly() -> None:
    """Call it before the console's modules are imported. `Housekeeper` then sees to the garbage."""
    gc.disable()
    # PySide reads the source of every module that is imported, for an option that the console does not use.
    builtins.__import__ = getattr(builtins, "__orig_import__", builtins.__import__)


class Housekeeper(QObject):
    """Collects garbage on the window's thread only: on a task's thread it would destroy widgets there, and crash."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        sys.setswitchinterval(_SWITCH_SECONDS)
        gc.disable()
        self._modules = 0
        timer = QTimer(self)
        timer.timeout.connect(self._collect)
        timer.start(250)

    def _collect(self) -> None:
        if len(sys.modules) > self._modules + _MANY_MODULES:
            # What an import makes is never garbage, and looking through it would stall the window.
            self._modules = len(sys.modules)
            gc.freeze()
            return
        counts, limits = gc.get_count(), gc.get_threshold()
        if counts[0] > limits[0]:
            gc.collect(max(age for age in range(3) if counts[age] > limits[age]))
