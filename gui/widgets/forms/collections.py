"""Editors of lists and dictionaries, with a line for each entry."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame

from deltadesk.core.errors import SettingPath
from deltadesk.gui.theme import XS, M
from deltadesk.gui.widgets.controls import Button
from deltadesk.gui.widgets.forms.editors import Editor
from deltadesk.gui.widgets.layout import STRETCH, clear, column, row
from deltadesk.gui.widgets.text import Label

MakeEditor = Callable[[str], Editor]  # from the accessible name


class _Lines(Editor):
    """An entry is a tuple with a value for each of `parts`."""

    def __init__(self, name: str, parts: dict[str, MakeEditor], framed: bool, add_caption: str) -> None:
        super().__init__()
        self._name, self._parts, self._framed = name, parts, framed
        self._editors: list[list[Editor]] = []
        self._problems: list[Label] = []
        self._lines = column(spacing=M if framed else XS)
        add = Button(add_caption or "Add", self._add, icon="plus", kind="quiet")
        add.setAccessibleName(add_caption or f"Add to {name}")
        self.setLayout(column(self._lines, row(add, STRETCH), spacing=XS))
        self.setFocusProxy(add)

    def locate(self, path: SettingPath) -> Editor:
        at = self._line_of(path)
        return self if at is None else self._editors[at][-1].locate(path[1:])

    def show_problem(self, path: SettingPath, reason: str) -> bool:
        at = self._line_of(path)
        if at is not None and not self._editors[at][-1].show_problem(path[1:], reason):
            self._problems[at].say(reason)
        return at is not None

    def clear_problem(self) -> None:
        for editors, problem in zip(self._editors, self._problems, strict=True):
            editors[-1].clear_problem()
            problem.hide()

    def _line_of(self, path: SettingPath) -> int | None:
        raise NotImplementedError

    def _entries(self) -> list[tuple[Any, ...]]:
        return [tuple(editor.value() for editor in editors) for editors in self._editors]

    def _show(self, entries: list[tuple[Any, ...]]) -> None:
        clear(self._lines)
        self._editors, self._problems = [], []
        for entry in entries:
            self._append(entry)

    def _append(self, entry: tuple[Any, ...]) -> None:
        at = len(self._editors)
        editors = [make(f"{self._name} {part}{at + 1}") for part, make in self._parts.items()]
        line, problem = row(spacing=XS), Label("", "problem", wrap=True)
        for share, (editor, value) in enumerate(zip(editors, entry, strict=True), 2):
            editor.set_value(value)
            editor.changed.connect(self._edited)
            line.addWidget(editor, share)
        up = Button(f"Move {self._name} {at + 1} up", lambda: self._move_up(at), icon="arrow-up", kind="icon")
        up.unavailable("" if at else "It is already first.")
        remove = Button(f"Remove {self._name} {at + 1}", lambda: self._remove(at), icon="x", kind="icon")
        for button in (up, remove):
            line.addWidget(button, 0, Qt.AlignmentFlag.AlignTop)
        frame = QFrame()
        frame.setProperty("role", "inset" if self._framed else "")
        frame.setLayout(column(line, problem, spacing=2, margin=M if self._framed else 0))
        problem.hide()
        self._lines.addWidget(frame)
        self._editors.append(editors)
        self._problems.append(problem)

    def _add(self) -> None:
        self._append((None,) * len(self._parts))
        self._editors[-1][0].setFocus()
        self._edited()

    def _move_up(self, at: int) -> None:
        entries = self._entries()
        entries.insert(at - 1, entries.pop(at))
        self._show(entries)
        self._editors[at - 1][0].setFocus()
        self._edited()

    def _remove(self, at: int) -> None:
        self._show([entry for index, entry in enumerate(self._entries()) if index != at])
        self.setFocus()
        self._edited()


class ListEditor(_Lines):
    def __init__(self, name: str, make: MakeEditor, *, framed: bool = False, add_caption: str = "") -> None:
        super().__init__(name, {"": make}, framed, add_caption)

    def value(self) -> Any:
        return [value for (value,) in self._entries() if value is not None]

    def set_value(self, value: Any) -> None:
        self._show([(entry,) for entry in value] if isinstance(value, list | tuple) else [])

    def _line_of(self, path: SettingPath) -> int | None:
        filled = [at for at, (value,) in enumerate(self._entries()) if value is not None]
        return filled[path[0]] if path and isinstance(path[0], int) and path[0] < len(filled) else None


class DictEditor(_Lines):
    def __init__(self, name: str, make_key: MakeEditor, make_value: MakeEditor, *, add_caption: str = "") -> None:
        super().__init__(name, {"name ": make_key, "value ": make_value}, False, add_caption)
        self.changed.connect(self._point_at_repeats)

    def value(self) -> Any:
        entries: dict[Any, Any] = {}
        for key, value in self._entries():
            if key is not None:
                entries.setdefault(key, "" if value is None else value)
        return entries

    def set_value(self, value: Any) -> None:
        self._show(list(value.items()) if isinstance(value, dict) else [])

    def clear_problem(self) -> None:
        super().clear_problem()
        self._point_at_repeats()

    def _line_of(self, path: SettingPath) -> int | None:
        return next((at for at, (key, _) in enumerate(self._entries()) if path and key == path[0]), None)

    def _point_at_repeats(self) -> None:
        keys = [key for key, _ in self._entries()]
        for at, key in enumerate(keys):
            repeated = key is not None and key in keys[:at]
            self._problems[at].say(f'"{key}" is already listed, so this line is not used.' if repeated else "")
