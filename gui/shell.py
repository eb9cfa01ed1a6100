"""An open workspace: the sidebar beside the current page."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QStackedWidget, QWidget

from deltadesk.gui.console import Console
from deltadesk.gui.live_runs import LiveRun
from deltadesk.gui.pages import PAGES, load
from deltadesk.gui.pages.base import Page
from deltadesk.gui.routes import Route, Touched
from deltadesk.gui.sidebar import Sidebar
from deltadesk.gui.theme import dress
from deltadesk.gui.triggers import Triggers
from deltadesk.gui.watcher import Watcher
from deltadesk.gui.widgets.controls import Handler
from deltadesk.gui.widgets.dialogs import confirm
from deltadesk.gui.widgets.layout import column, row
from deltadesk.gui.widgets.overflow import Overflow
from deltadesk.gui.widgets.read_only import why_no_writes
from deltadesk.gui.wording import changes, outcome


class Shell(QWidget):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self.console = console
        console.setParent(self)
        self.page: Page | None = None
        self._pages: dict[str, Page] = {}
        self._history: deque[Route] = deque(maxlen=50)
        self.sidebar = Sidebar(console.workspace.folder)
        self._stack = QStackedWidget()
        self._stack.setFocus()  # or the first button would wear a focus ring before any key is pressed
        self._content = column(self._stack, spacing=0, grow=self._stack)
        self.setLayout(row(self.sidebar, self._content, spacing=0, grow=self._content))
        self.sidebar.chosen.connect(lambda name: self.go(Route(name)))
        console.route_asked.connect(self.go)
        console.touched.connect(self._on_touched)
        console.live.began.connect(self._count_own_runs)
        console.live.ended.connect(self._on_run_ended)
        self.watcher = Watcher(console)
        self._triggers: Triggers | None = None
        console.tasks.run(self, lambda: _guide_for(console.workspace.folder), self._add_guide)
        QShortcut(QKeySequence("F5"), self, lambda: console.touch(Touched()))
        QShortcut(QKeySequence("Ctrl+N"), self, self._new_pipeline)
        QShortcut(QKeySequence.StandardKey.Back, self, self._back)

    def go(self, route: Route) -> None:
        self.leave(lambda: self._open(route))

    def leave(self, proceed: Handler) -> None:
        if self.page:
            self.page.leave(proceed)
        else:
            proceed()

    def ask_to_close(self, proceed: Handler) -> None:
        drafts = " ".join(page.draft for page in self._pages.values() if page.draft)
        if drafts:
            self.leave(
                lambda: confirm(self, "Close without saving?", drafts, "Discard and close", proceed, danger=True)
            )
        else:
            self.leave(proceed)

    def stop(self) -> None:
        self.watcher.stop()
        self.cancel_runs()

    def prepare_pages(self, names: Sequence[str] = ("run", *PAGES)) -> None:
        """Import and build the pages one by one, so that each opens at once."""

        def go_on(_error: object = None) -> None:  # A page that cannot be imported says so when it is opened.
            self.prepare_pages(names[1:])

        def build(page_class: Callable[[Console], Page]) -> None:
            self._build(names[0], page_class)
            go_on()

        if names:
            self.console.tasks.run(self, lambda: load(PAGES[names[0]].target), build, go_on, key="prepare")

    def count_reviews(self) -> None:
        workspace, show = self.console.workspace, partial(self.sidebar.show_count, "review")
        self.console.tasks.run(self, lambda: workspace.review.count(), show, lambda _error: show(0), key="reviews")

    def serve_triggers(self) -> None:
        self._triggers = Triggers(self.console)

    def cancel_runs(self) -> None:
        if self._triggers:
            self._triggers.stop()
            self._triggers.stop()  # the second call skips the seconds of grace
        self.console.live.stop()

    @property
    def page_name(self) -> str:
        return self._history[-1].page if self._history else ""

    @property
    def running(self) -> list[str]:
        """The pipelines whose runs would end with this console."""
        triggered = self._triggers.running if self._triggers else []
        return sorted({*triggered, *(live.progress.pipeline for live in self.console.live.own)})

    def _new_pipeline(self) -> None:
        if reason := why_no_writes(self):
            self.console.toast(reason, "neutral")
        else:
            self.go(Route("new_pipeline"))

    def _back(self) -> None:
        def proceed() -> None:
            self._history.pop()
            self._open(self._history.pop())

        if len(self._history) > 1:
            self.leave(proceed)

    def _open(self, route: Route) -> None:
        def show(page_class: Callable[[Console], Page]) -> None:
            self._build(route.page, page_class)
            self._show(route)

        self.console.tasks.drop(self, "page")
        if route.page in self._pages:
            self._show(route)
        else:
            self.console.tasks.run(self, lambda: load(PAGES[route.page].target), show, key="page")

    def _build(self, name: str, page_class: Callable[[Console], Page]) -> None:
        if name not in self._pages:
            self._pages[name] = page = page_class(self.console)
            self._stack.addWidget(area := Overflow(page))
            dress(area)
            page.ensurePolished()

    def _show(self, route: Route) -> None:
        self.page = self._pages[route.page]
        if not self._history or self._history[-1] != route:
            self._history.append(route)
        self.sidebar.light(route.page)
        self._stack.setCurrentIndex(list(self._pages).index(route.page))
        self.page.setFocus()
        self.page.open(route)

    def _add_guide(self, guide: Callable[[Console], QWidget] | None) -> None:
        if guide:
            self._content.insertWidget(0, strip := guide(self.console))
            dress(strip)

    def _count_own_runs(self) -> None:
        self.sidebar.show_count("runs", len(self.console.live.own))

    def _on_run_ended(self, live: LiveRun) -> None:
        assert live.result
        result, shown = live.result, self._history[-1] if self._history else Route("overview")
        self._count_own_runs()
        if live.request and shown.live is not live and (shown.page, shown.run) != ("run", live.number):
            word, tone = outcome(result.status)
            text = f"{result.pipeline}: {word}. {result.message or changes(result)}".strip()
            self.console.toast(text, tone, ("Open", lambda: self.go(Route("run", live=live))))
        objects, runs = (result.object,) if result.object else (), (result.run, result.undoes)
        self.console.touch(Touched((result.pipeline,), objects, tuple(filter(None, runs))))

    def _on_touched(self, touched: Touched) -> None:
        self.count_reviews()
        if self.page and self.page.affected_by(touched):
            self.page.refresh()


def _guide_for(folder: Path) -> Callable[[Console], QWidget] | None:
    from deltadesk.core.demo import Demo
    from deltadesk.gui.demo_guide import Guide

    return Guide if Demo.is_demo(folder) else None
