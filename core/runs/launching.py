"""Starting a run's process, early if it is known that one will be needed."""

import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

Process = subprocess.Popen[bytes]

_FLAGS = getattr(subprocess, "CREATE_NO_WINDOW", 0) | getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0)

_guard = threading.Lock()
_spares: list[Process] = []
_every_run = threading.Event()


@contextmanager
def head_start(*, every_run: bool = False) -> Iterator[None]:
    """The first run in this block, or each, finds a process that has loaded its libraries on another core."""
    _spares.append(_start())
    if every_run:
        _every_run.set()
    try:
        yield
    finally:
        with _guard:
            _every_run.clear()
            while _spares:
                _discard(_spares.pop())


def launch() -> Process:
    with _guard:
        spare = _spares.pop() if _spares else None
    if spare and spare.poll() is None:
        return spare
    if spare:
        _discard(spare)
    return _start()


def prepare_next() -> None:
    """For when a run has ended: any earlier, the loading would slow it."""
    with _guard, suppress(OSError):  # The next run tries again, and reports it.
        if _every_run.is_set() and not _spares:
            _spares.append(_start())


def _start() -> Process:
    # -P keeps the current folder, which may be a shared workspace, from supplying code.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "deltadesk.core.runs.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        creationflags=_FLAGS,
    )


def _discard(spare: Process) -> None:
    spare.kill()
    spare.communicate()
