"""How quickly the console starts and opens its pages, and how long its window stalls during a large run.

    python tests/benchmarks/console_speed.py [--rows 10000000] [--rounds 5]

It uses the display if there is one, and else Qt's offscreen platform. Start-up is timed in whole processes that
alternate with a bare PySide6 and pyqtgraph window. A stall is the longest wait of a 5 ms timer on the window's
thread. It exits with 1 if a figure is over its limit.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
if sys.platform == "linux" and not os.environ.get("DISPLAY"):
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("QT_LOGGING_RULES", "default.warning=false")  # the offscreen platform lists what it lacks

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled once

import duckdb
from PySide6.QtCore import QEventLoop, Qt, QTimer

from deltadesk.core.demo import Demo
from deltadesk.core.requests import RunRequest
from deltadesk.gui import app
from deltadesk.gui.pages import PAGES
from deltadesk.gui.routes import Route
from deltadesk.gui.widgets.table.view import PagedTable
from support.scratch import OBJECT, Scratch

# Each prints a line once its window has painted what the user came for.
BARE = """
import os, pyqtgraph
application = pyqtgraph.mkQApp()
window = pyqtgraph.PlotWidget()
window.plot([1, 3, 2])
window.resize(1366, 768)
window.show()
application.processEvents()
window.repaint()
print(flush=True)
os._exit(0)
"""
CONSOLE = """
import os, sys
from pathlib import Path
from deltadesk.gui import app
window = app.start(Path(sys.argv[2]) if sys.argv[2] else None, Path(sys.argv[1]))
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QPushButton
def can_run(page):
    return any(b.accessibleName() == "Run customers" and b.isVisible() for b in page.findChildren(QPushButton))
def look():
    page = window.shell and window.shell.page
    if not sys.argv[2] or (page and can_run(page)):
        window.repaint()
        print(flush=True)
        os._exit(0)
timer = QTimer(interval=10, timeout=look)
timer.start()
app.run(window)
"""


def seconds_to_start(code, *arguments):
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, "-P", "-c", code, *map(str, arguments)], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline(), "The window did not open."
        return time.perf_counter() - started


def start_up(folder, rounds):
    Demo.create(folder / "demo")
    contenders = {
        "bare": lambda _: seconds_to_start(BARE),
        "welcome": lambda number: seconds_to_start(CONSOLE, folder / f"new-{number}.ini", ""),
        "overview": lambda _: seconds_to_start(CONSOLE, folder / "console.ini", folder / "demo"),
    }
    times = [{name: start(number) for name, start in contenders.items()} for number in range(rounds + 1)]
    bare, welcome, overview = (statistics.median(one[name] for one in times[1:]) for name in contenders)
    print(f"A bare window starts in {bare:.2f} s.\n")
    yield f"Start to Welcome ({welcome:.2f} s)", welcome / bare, 2, 1.3, "x"
    yield f"Start to a filled Overview ({overview:.2f} s)", overview / bare, 2, 1.3, "x"


def wait_until(condition):
    """Run the real event loop. Returns the milliseconds that it took, and those of its longest stall."""
    loop, timer = QEventLoop(), QTimer(interval=5, timerType=Qt.TimerType.PreciseTimer)
    ticks = [time.perf_counter()]

    def tick():
        ticks.append(time.perf_counter())
        if condition():
            loop.quit()

    timer.timeout.connect(tick)
    timer.start()
    loop.exec()
    timer.stop()
    return (ticks[-1] - ticks[0]) * 1000, max(after - before for before, after in pairwise(ticks)) * 1000


def timed(window, action, done=lambda: True):
    """Milliseconds from `action` until nothing is left to fetch and the window has painted."""
    started = time.perf_counter()
    action()
    for _ in range(2):
        wait_until(lambda: window.tasks.idle and done())
    return (time.perf_counter() - started) * 1000


def jump(table, place):
    """Milliseconds until the rows at `place` are painted. The columns' profiles may be on their way meanwhile."""
    started = time.perf_counter()
    table.scroll_to(place)
    wait_until(lambda: table.model.item(place))
    table.view.viewport().repaint()
    return (time.perf_counter() - started) * 1000


def write_export(path, rows, day):
    texts = ", ".join(f"md5(n || '{column}')[:10] AS text_{column}" for column in range(10))
    changing = f"CASE WHEN n % 100 = 1 THEN -{day} ELSE n END"
    duckdb.sql(f"SELECT n AS id, {changing} AS amount, {texts} FROM range({rows}) AS numbers(n)").write_csv(str(path))
    os.utime(path, (time.time() - 5,) * 2)


def in_the_window(folder, rows, rounds):
    with Scratch(folder / "large") as scratch:
        scratch.pipeline()
    window = app.start(scratch.folder, folder / "large.ini")
    shown = time.monotonic()
    wait_until(lambda: window.shell and time.monotonic() > shown + 5 and window.tasks.idle)  # the pages preload
    console = window.shell.console
    for day, title in ((1, "first load"), (2, "run with 1% changed")):
        write_export(scratch.folder / "data.csv", rows, day)
        live = console.live.start(RunRequest("p"), "p")
        QTimer.singleShot(0, partial(console.go, Route("run", live=live)))
        _, stall = wait_until(lambda live=live: live.result and window.tasks.idle)
        assert live.result.status == "succeeded", live.result.message
        yield f"Longest stall in a {title}", stall, 100, 50, "ms"

    routes = {name: Route(name, run=1 if name == "run" else None) for name in PAGES}
    visits = [
        {name: timed(window, partial(console.go, route)) for name, route in routes.items()} for _ in range(rounds + 1)
    ]
    assert not window.toast.isVisible(), "A page did not open."
    for name in routes:
        yield f"Opening {name}, the first time", visits[0][name], 300, 100, "ms"
        yield f"Opening {name} again", statistics.median(visit[name] for visit in visits[1:]), 300, 100, "ms"

    places = random.Random(1).sample(range(rows - 50), 60)
    for title, route in (("the object", Route("cache", object=OBJECT)), ("a run's changes", Route("run", run=1))):
        timed(window, partial(console.go, route))
        table = next(table for table in window.findChildren(PagedTable) if table.isVisible())
        assert table.total == rows
        jumps = [jump(table, place) for place in places]
        yield f"Slowest of {len(jumps)} jumps in {title}", max(jumps), 300, 100, "ms"

    timed(window, partial(console.go, Route("settings")))
    switches = [timed(window, partial(console.preferences.set_theme, name)) for name in ("dark", "light") * rounds]
    yield "Changing the theme", statistics.median(switches), 300, 100, "ms"
    window.shut_down()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        figures = [*start_up(folder, options.rounds), *in_the_window(folder, options.rows, options.rounds)]
    print(f"{f'With {options.rows:,} records':<46}{'Measured':>12}{'Limit':>7}{'Aim':>6}")
    for title, value, limit, aim, unit in figures:
        verdict = "over the limit" if value > limit else "over the aim" if value > aim else ""
        print(f"{title:<46}{value:>9.{2 if unit == 'x' else 0}f} {unit:<2}{limit:>7}{aim:>6}  {verdict}")
    return int(any(value > limit for _, value, limit, _, _ in figures))


if __name__ == "__main__":
    sys.exit(main())
