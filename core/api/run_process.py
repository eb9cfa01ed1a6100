"""The entrance of a run's child process."""

import gc
import os
import signal
import sys
import threading
from importlib import import_module

from deltadesk.core.entrance import prepare_process

# Elsewhere they load on first use. Here that would waste a head start.
_USED_BY_MOST_RUNS = (
    "duckdb",
    "sqlalchemy.dialects.sqlite",
    "deltadesk.core.sources.files.csv.source",
)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent turns Ctrl+C into Cancel.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # A library that prints must not garble the channel.
    prepare_process()

    gc.disable()  # Importing makes many objects and no garbage.
    for library in _USED_BY_MOST_RUNS:
        import_module(library)
    from deltadesk.core.api.execution import execute
    from deltadesk.core.runs.process.channel import Channel
    from deltadesk.core.runs.process.child import Child

    gc.freeze()
    gc.enable()
    # The first call unpacks chardet's models, while this thread waits for its job and for the store.
    threading.Thread(target=import_module("chardet").detect, args=("déjà vu".encode(),), daemon=True).start()
    channel = Channel(incoming, outgoing)
    if job := channel.receive():
        Child(channel, job, execute).work()
    sys.stderr.flush()
    os._exit(0)  # Everything is closed, and tearing the interpreter down would only take time.


if __name__ == "__main__":
    main()
