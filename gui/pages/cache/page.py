"""An object's records, now or after any run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from PySide6.QtWidgets import QSpinBox

from deltadesk.core.api.cache import ObjectInfo, Records
from deltadesk.core.api.listing import Row
from deltadesk.core.api.runs import RunFilter
from deltadesk.core.errors import counted
from deltadesk.core.results import RunResult, Status
from deltadesk.core.version_names import run_name
from deltadesk.gui.console import Console
from deltadesk.gui.pages.base import Page
from deltadesk.gui.pages.cache.editing import ask_to_delete, edit_record, key_title, record_title
from deltadesk.gui.pages.cache.erasing import ask_to_erase, ask_which_record
from deltadesk.gui.pages.cache.field_profiles import FieldProfiles
from deltadesk.gui.pages.cache.timeline import Timeline
from deltadesk.gui.pages.removal import ask_to_drop
from deltadesk.gui.routes import Route
from deltadesk.gui.theme import M
from deltadesk.gui.widgets.controls import Button, CheckBox, MenuButton, SearchField, Select
from deltadesk.gui.widgets.dialogs import Dialog
from deltadesk.gui.widgets.exporting import choose_export_path, offer_formats
from deltadesk.gui.widgets.layout import STRETCH, boxed, column, row
from deltadesk.gui.widgets.notices import EmptyState
from deltadesk.gui.widgets.progress import ProgressStrip, Report
from deltadesk.gui.widgets.table.cells import Badge, Plain, as_text
from deltadesk.gui.widgets.table.records import record_pages
from deltadesk.gui.widgets.table.view import PagedTable
from deltadesk.gui.widgets.text import Label
from deltadesk.gui.wording import moment

_RUNS_OFFERED = 30
_FEW = 100
_OTHER_RUN = "other"


@dataclass(frozen=True)
class _View:
    info: ObjectInfo
    search: str
    as_of: int | None
    only_edited: bool


class _Shown(NamedTuple):
    view: _View
    listing: Records


class CachePage(Page):
    def __init__(self, console: Console) -> None:
        super().__init__(console, "Cache")
        self._objects: dict[str, ObjectInfo] = {}
        self._shown: _Shown | None = None
        self._runs: list[RunResult] = []
        self._asked: Route | None = None
        self._record: tuple[str, str] | None = None  # the key and title of the record whose history is open
        self._object, self._when = Select("Object"), Select("As of", [(None, "As it is now")])
        self._search, self._edited = SearchField("Search the records"), CheckBox("Changed by an action")
        self._search.setFixedWidth(260)
        self._add = Button("Add a record…", lambda: self._edit(None), icon="plus", writes=True)
        self._export = MenuButton("Export", icon="export")
        offer_formats(self._export, ("xlsx", "csv", "jsonl", "parquet"), self._ask_where)
        self._drop = Button("Drop the object…", self._ask_to_drop, icon="trash", kind="icon", writes=True)
        self._erase_by_key = Button(
            "Erase a record by its key…", self._ask_which, icon="eraser", kind="icon", writes=True
        )
        hint = "Remove this record from the cache, the history and the log for good, as when a person asks for that"
        erase = Button("Erase…", self._ask_to_erase, icon="eraser", kind="danger", hint=hint, writes=True)
        self._change = Button("Edit…", lambda: self._edit(self._table.current()), icon="pencil-simple", writes=True)
        self._delete = Button("Delete…", self._ask_to_delete, icon="trash", kind="danger", writes=True)
        close = Button("Close the history", self._close_history, icon="x", kind="icon")
        self._timeline = Timeline(console, close, self._change, self._delete, erase)
        self._table, self._progress = PagedTable(console, "Records"), ProgressStrip(console)
        self._table.identity = lambda record: record.key
        self._table.export = partial(self._ask_where, "xlsx")
        self._profiles = FieldProfiles(console, self._table, self._show_all)
        self._count = Label("", "muted", name="Records shown")
        filters = row(self._object, self._when, self._search, 4, self._edited, STRETCH, self._count)
        records = row(self._table, self._timeline, spacing=M, grow=self._table)
        self._browser = boxed(column(filters, self._progress, self._profiles, records, spacing=M, grow=records))
        start = Button("Go to the Overview", lambda: console.go(Route("overview")))
        self._empty = EmptyState(
            "database", "The cache is empty", "Run a pipeline, and its records appear here.", start
        )
        self._tools = self._profiles.button, self._add, self._export, self._erase_by_key, self._drop
        for tool in self._tools:
            self.toolbar.addWidget(tool)
        self.body.addWidget(self._browser, 1)
        self.body.addWidget(self._empty, 1)
        self.body.addStretch()
        for part in (self._browser, self._empty, self._timeline, *self._tools):
            part.hide()
        self._object.chosen.connect(lambda name: self.open(Route("cache", object=name)))
        self._when.chosen.connect(self._on_when)
        self._search.searched.connect(self._on_searched)
        self._edited.clicked.connect(self._browse)
        self._table.selected.connect(self._on_selected)
        self._table.loaded.connect(self._select_open_record)
        self._table.activated.connect(lambda _record: self._change.press())

    def open(self, route: Route) -> None:
        self._asked = route if route.object else None
        self.refresh()

    def refresh(self) -> None:
        workspace, name = self.workspace, self._asked.object if self._asked else self._object.value()

        def read() -> tuple[list[ObjectInfo], ObjectInfo | None, list[RunResult]]:
            objects = workspace.cache.objects()
            if (chosen := next((info for info in objects if info.name == name), next(iter(objects), None))) is None:
                return [], None, []
            runs = workspace.runs.find(RunFilter(chosen.pipeline, (Status.SUCCEEDED, Status.PARTIAL)), 0, _RUNS_OFFERED)
            return objects, chosen, [run for run in runs if run.object == chosen.name]

        self.load(read, lambda found: self._show_objects(*found))

    def _show_objects(self, objects: list[ObjectInfo], chosen: ObjectInfo | None, runs: list[RunResult]) -> None:
        self._objects, self._runs = {info.name: info for info in objects}, runs
        self._empty.setVisible(not objects)
        for part in (self._browser, *self._tools):
            part.setVisible(bool(objects))
        if chosen is None or chosen.name != self._object.value():
            self._close_history()  # Its object may have been dropped.
        if chosen is None:
            self._shown = None
            self.subtitle.hide()
            return
        self._object.offer((name, name) for name in self._objects)
        self._object.set_value(chosen.name)
        asked, self._asked = self._asked, None
        self._offer_runs(None if asked else self._when.value())
        if asked:
            self._close_history()
            self._search.clear()
            self._edited.setChecked(asked.tab == "edited")
            if asked.object != chosen.name:
                self.console.toast(f"Nothing has been written to {asked.object} yet.", "neutral")
            elif asked.key:
                self._find(chosen.name, asked.key)
        size, key = counted(chosen.records, "record"), ", ".join(chosen.key)
        self.subtitle.say(f"{size}  ·  key: {key}  ·  last changed {moment(chosen.changed)}")
        self._browse()
        self._show_history()

    def _offer_runs(self, chosen: int | None) -> None:
        runs = {run.run: f"After {run_name(run)}" for run in self._runs}
        if chosen:
            runs.setdefault(chosen, f"After run {chosen}")
        self._when.offer([(None, "As it is now"), *runs.items(), (_OTHER_RUN, "After another run…")])
        self._when.set_value(chosen)

    def _on_when(self, when: object) -> None:
        def take() -> None:
            self._offer_runs(number.value())
            self._browse()

        if when != _OTHER_RUN:
            self._browse()
            return
        self._offer_runs(self._shown.view.as_of if self._shown else None)
        number = QSpinBox()
        number.setAccessibleName("Run")
        number.setRange(1, 2**31 - 1)
        dialog = Dialog(self, "The cache after which run?", "The Runs page lists their numbers.", number, width=360)
        dialog.add_button("Show the records", take)
        dialog.open()

    def _on_searched(self, words: str) -> None:
        if self._shown and self._shown.view.search != words:
            self._close_history()  # or it would pass for that of the record found
        self._browse()

    def _browse(self) -> None:
        info, as_of = self._objects[self._object.value()], self._when.value()
        self._edited.setVisible(as_of is None and (info.edited > 0 or self._edited.isChecked()))
        view = _View(info, self._search.text(), as_of, as_of is None and self._edited.isChecked())
        if self._shown and self._shown.view == view:
            self.tasks.drop(self, "browse")
            self._profiles.follow(info, as_of, self._shown.listing)
            self._show_count()
            return
        self._count.setText("Searching…" if view.search else "Loading…")
        cache = self.workspace.cache
        self.load(
            lambda: cache.browse(info.name, view.search, as_of, only_edited=view.only_edited),
            partial(self._show_records, view),
            "browse",
        )

    def _show_records(self, view: _View, listing: Records) -> None:
        earlier = self._shown and self._shown.view
        same = bool(earlier and earlier.info.name == view.info.name and replace(earlier, info=view.info) == view)
        self._shown = _Shown(view, listing)
        self._profiles.follow(view.info, view.as_of, listing)
        if view.search or view.only_edited:
            hint = "Deleted records were searched too." if view.search and not view.only_edited else ""
            show_all = Button("Show every record", self._show_all)
            self._table.empty.say("magnifying-glass", "No record matches", hint, show_all)
        else:
            self._table.empty.say("database", "This object has no records")
        pages = partial(record_pages, listing, reveal=True, subject=view.info.name)
        self._table.show_pages(pages(["Record"], _mark) if listing.deleted else pages(), keep_place=same)
        self._show_count()
        self._fit_actions()

    def _show_all(self) -> None:
        self._search.clear()
        self._edited.setChecked(False)
        self._browse()

    def _show_count(self) -> None:
        assert self._shown
        view, listing = self._shown
        found = f"{counted(listing.total, 'record')} found" + f", {listing.deleted:,} deleted" * bool(listing.deleted)
        found += ", with accents as typed" * bool(view.search and view.info.search_needs_accents)
        self._count.setText(found if view.search or view.only_edited or view.as_of else "")

    def _find(self, name: str, key: Mapping[str, Any]) -> None:
        def show(found: str) -> None:
            self._record = found, key_title(key)
            self._show_history()
            self._select_open_record()

        self._search.setText(as_text(max(key.values(), key=lambda part: len(as_text(part)))))
        self.load(lambda: self.workspace.cache.key_of(name, key), show, "key")

    def _select_open_record(self) -> None:
        """After a link to one record, which the search for its key finds among few."""
        if self._record and not self._table.selected_count and self._table.total <= _FEW:
            for number in range(self._table.total):
                if (record := self._table.model.item(number)) and record.key == self._record[0]:
                    self._table.select_row(number)

    def _on_selected(self, record: Row | None) -> None:
        if record and self._shown:
            self._record = record.key, record_title(record, self._shown.listing.columns)
            self._show_history()
        self._fit_actions()

    def _show_history(self) -> None:
        if self._record:
            self._timeline.show_record(self._object.value(), *self._record)
            self._timeline.show()

    def _close_history(self) -> None:
        self._record = None
        self._timeline.hide()
        self._table.view.select_spans([])

    def _fit_actions(self) -> None:
        past = 'The past cannot be changed. Choose "As it is now".' if self._shown and self._shown.view.as_of else ""
        self._add.unavailable(past)
        gone = "This record is deleted." if (record := self._table.current()) and record.operation else ""
        for button in (self._change, self._delete):
            button.unavailable(past or self._table.why_not_one("record") or gone)

    def _edit(self, record: Row | None) -> None:
        if self._shown:
            edit_record(self, self.console, self._shown.view.info, self._shown.listing.columns, record)

    def _ask_to_delete(self) -> None:
        if self._shown:
            ask_to_delete(self, self.console, self._shown.view.info, self._shown.listing.columns, self._table.current())

    def _ask_to_erase(self) -> None:
        if self._record:
            ask_to_erase(self, self.console, self._object.value(), self._record[0], self._close_history)

    def _ask_which(self) -> None:
        ask_which_record(self, self.console, self._objects[self._object.value()])

    def _ask_to_drop(self) -> None:
        ask_to_drop(self, self.console, self._object.value())

    def _ask_where(self, format: str) -> None:
        if not self._shown or self._table.arranger.progress.busy or self.tasks.pending(self, "browse"):
            self.console.toast("Wait until the records are shown.", "neutral")
            return
        (view, listing), table, cache = self._shown, self._table, self.workspace.cache
        name, as_of, rows, marks = view.info.name, view.as_of, table.model.rows, bool(listing.deleted)
        fields = [rows.columns[at] for at in table.shown_columns if at >= marks]
        whole = not (view.search or view.only_edited) and rows.items is listing and len(fields) == len(rows.columns)

        def write(path: Path, report: Report) -> int:
            if whole and not (format == "xlsx" and any(one.child_type for one in listing.columns)):
                return cache.export(name, path, format, as_of, report)
            return cache.export_shown(listing, rows.items, fields, path, format, report)

        def export(path: Path) -> None:
            self._progress.run(
                f"Writing {path.name}",
                partial(write, path),
                lambda count: self.console.toast(f"Wrote {counted(count, 'record')} to {path.name}."),
            )

        stem = name.rpartition("/")[2] + (f"-after-run-{as_of}" if as_of else "")
        title = f"Export {counted(table.total, 'record')} of {name}"
        if not self._progress.refuses_export():
            choose_export_path(self, self.console, title, stem, format, export)


def _mark(record: Row) -> list[object]:
    return [Badge("Deleted", "deleted") if record.operation else Plain("Current", "muted")]
