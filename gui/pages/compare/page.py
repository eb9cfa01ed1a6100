"""Two tables side by side, with no pipeline and nothing stored."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial

from PySide6.QtCore import QRegularExpression
from PySide6.QtGui import QRegularExpressionValidator

from deltadesk.core.api.compare import ColumnMatch, Comparison, Monitor, Options, Tables
from deltadesk.core.errors import DeltaDeskError, counted
from deltadesk.gui.console import Console
from deltadesk.gui.pages.base import Page
from deltadesk.gui.pages.compare.matching import ask_for_matches
from deltadesk.gui.pages.compare.results import Results
from deltadesk.gui.pages.compare.side import SideCard
from deltadesk.gui.pages.save_changes import SaveChanges
from deltadesk.gui.routes import Route, Touched
from deltadesk.gui.theme import L, S
from deltadesk.gui.widgets.controls import Button, CheckBox, TextField, timer
from deltadesk.gui.widgets.layout import STRETCH, boxed, row, side_by_side
from deltadesk.gui.widgets.notices import Banner, EmptyState
from deltadesk.gui.widgets.text import ElidedLabel, Label
from deltadesk.gui.wording import beyond_problem

_PAUSE_MILLISECONDS = 500
_MOST_NOTES = 3


class ComparePage(Page):
    def __init__(self, console: Console) -> None:
        super().__init__(console, "Compare two tables")
        self._tables: Tables | None = None
        self._comparison: Comparison | None = None
        self._matches, self._monitor = Options(), Monitor()
        self._sides = SideCard(console, "first"), SideCard(console, "second")
        hint = "Keep the second table current, with this key, and see what changes in it from now on"
        self._pipeline = Button("Make a pipeline", self._make_pipeline, icon="flow-arrow", hint=hint, writes=True)
        self._save = SaveChanges(console, "primary")
        self.toolbar.addWidget(self._pipeline)
        self.toolbar.addWidget(self._save)
        self._case, self._spaces = CheckBox("Ignore capitals"), CheckBox("Ignore spaces")
        self._zeros = CheckBox("Ignore leading zeros")
        self._tolerance = TextField("Ignore differences in numbers up to", placeholder="0")
        self._tolerance.setValidator(QRegularExpressionValidator(QRegularExpression(r"[0-9]{0,9}([.,][0-9]{0,12})?")))
        self._tolerance.setFixedWidth(80)
        self._key = ElidedLabel("", "strong", name="Key")
        within = row(Label("Ignore differences in numbers up to"), self._tolerance, spacing=S)
        matching = Button("Columns and key…", self._ask_for_matches, hint="Say which columns belong together")
        boxes = self._case, self._spaces, self._zeros
        self._options = boxed(row(matching, self._key, STRETCH, *boxes, within, spacing=L))
        self._notes, self._results, self._empty = Banner("Notes"), Results(console), EmptyState()
        swap = Button("Swap the tables", self._swap, icon="arrows-left-right", kind="icon")
        self.body.addLayout(side_by_side({self._sides[0]: 1, swap: 0, self._sides[1]: 1}))
        for widget, share in ((self._options, 0), (self._notes, 0), (self._results, 1), (self._empty, 1)):
            self.body.addWidget(widget, share)
        for side in self._sides:
            side.changed.connect(self._read)
            side.failed.connect(self._fail)
        self._pause = timer(self, _PAUSE_MILLISECONDS, self._compare)
        self._tolerance.textEdited.connect(lambda: self._pause.start())
        for box in boxes:
            box.clicked.connect(lambda: self._compare())
        self._read()

    def open(self, route: Route) -> None:
        for side, file in zip(self._sides, (route.file, route.other_file), strict=True):
            if file:
                side.take_file(file)

    def _swap(self) -> None:
        for side, settings in zip(self._sides, [side.settings for side in reversed(self._sides)], strict=True):
            side.show_settings(settings)
        self._read()

    def _read(self) -> None:
        self._stop()
        self._tables, self._matches, self._monitor = None, Options(), Monitor()
        left, right = (side.settings for side in self._sides)
        if left is None or right is None:
            detail = "Drop two files anywhere in this window, or choose each table above. Nothing is stored."
            self._wait("git-diff", "See what differs between two tables", detail)
            return
        self._wait("hourglass", "Reading both tables…", "", Button("Cancel", self._cancel))
        work = partial(self.workspace.compare.read, left, right, self._monitor)
        self.tasks.run(self, work, self._take_tables, self._fail, key="compare")

    def _stop(self) -> None:
        if self.tasks.pending(self, "compare"):
            self.tasks.drop(self, "compare")
            self._monitor.cancel()

    def _cancel(self) -> None:
        self._stop()
        self._tables = None
        self._wait("git-diff", "The comparison was cancelled", "", Button("Compare again", self._read))

    def _take_tables(self, tables: Tables) -> None:
        self._tables = tables
        for card, side in zip(self._sides, (tables.left, tables.right), strict=True):
            card.show_size(f"{counted(side.records, 'record')}, {counted(len(side.table.columns), 'column')}")
        self._compare()

    def _compare(self, matches: Options | None = None) -> None:
        self._pause.stop()
        self._matches = matches or self._matches
        if (tables := self._tables) is None:
            return
        tolerance = Decimal("0" + self._tolerance.text().replace(",", "."))
        options = replace(
            self._matches,
            ignore_case=self._case.isChecked(),
            ignore_spaces=self._spaces.isChecked(),
            ignore_zeros=self._zeros.isChecked(),
            tolerance=tolerance,
        )
        self._wait("hourglass", "Comparing…", "", Button("Cancel", self._cancel))
        self.tasks.run(self, partial(tables.compare, options), self._show, self._fail, key="compare")

    def _wait(self, icon: str, title: str, detail: str, *buttons: Button) -> None:
        self._comparison = None
        for part in (self._results, self._notes, self._key):
            part.hide()
        self.subtitle.say("")
        self._options.setVisible(self._tables is not None)
        self._empty.say(icon, title, detail, *buttons)
        self._empty.show()
        for control in (self._save, self._pipeline):
            control.unavailable("Compare two tables first.")

    def _fail(self, error: DeltaDeskError) -> None:
        again = [Button("Read again", self._read)] * all(side.settings for side in self._sides)
        buttons = [Button("Match the columns…", self._ask_for_matches, kind="primary")] if self._tables else again
        self._wait("warning-circle", error.problem, beyond_problem(error), *buttons)

    def _show(self, comparison: Comparison) -> None:
        self._comparison, summary = comparison, comparison.summary
        self.subtitle.say(summary.sentence)
        self._key.say(f"Key: {', '.join(summary.key)}")
        if summary.notes:
            buttons = [Button("Show the duplicates", self._results.show_duplicates)] if summary.duplicates else []
            self._notes.say("", "\n".join(summary.notes[:_MOST_NOTES]), "warning" if buttons else "neutral", *buttons)
        self._empty.hide()
        self._results.show()
        self._results.show_comparison(comparison)
        self._save.offer(f"{summary.left} compared with {summary.right}", comparison.export)
        self._pipeline.unavailable("")

    def _ask_for_matches(self) -> None:
        if (tables := self._tables) is None:
            return

        def ask(columns: Sequence[ColumnMatch]) -> None:
            if tables is self._tables:
                ask_for_matches(self, tables, columns, self._matches, self._compare)

        if self._comparison:
            ask(self._comparison.summary.columns)
        else:
            self.tasks.run(self, partial(tables.columns, self._matches), ask, key="columns")

    def _make_pipeline(self) -> None:
        if (comparison := self._comparison) is None:
            return

        def made(name: str) -> None:
            self.console.touch(Touched((name,)))
            self.console.go(Route("pipelines", name))
            self.console.toast(f"{name} is ready to run. From its second run on, it shows what has changed.")

        self.tasks.run(self, partial(self.workspace.compare.make_pipeline, comparison), made)
