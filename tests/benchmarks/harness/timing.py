"""Timing a whole process, with its children, under a hard limit."""

import os
import statistics
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float  # the largest sum over the process and its children, sampled every 100 ms
    output: str = ""
    killed: bool = False
    cpu_seconds: float = 0.0  # of the whole machine, since a run's process may outlast its command

    def __str__(self):
        if self.killed:
            return f"killed after {self.seconds:.0f} s"
        return f"{self.seconds:.2f} s, {self.cpu_seconds:.2f} s of CPU, {self.megabytes:.0f} MB"


def timed(command, limit, environment=None):
    ended, peak, killed = threading.Event(), 0, False

    def watch():
        nonlocal peak, killed
        family = [process]
        while not ended.wait(0.1):
            with suppress(psutil.Error):
                if len(family) == 1:  # Finding children takes time from the cores that are being measured.
                    family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            if time.perf_counter() - started > limit:
                killed = True
                for member in family:
                    with suppress(psutil.Error):
                        member.kill()

    level_the_ground(command)
    with tempfile.TemporaryFile("w+") as output:
        started, cpu_before = time.perf_counter(), busy_seconds()
        child = subprocess.Popen(list(map(str, command)), stdout=output, stdin=subprocess.DEVNULL, env=environment)
        process = psutil.Process(child.pid)
        watcher = threading.Thread(target=watch)
        watcher.start()
        child.wait()
        seconds = time.perf_counter() - started
        ended.set()
        watcher.join()
        output.seek(0)
        return Timing(seconds, peak / 1e6, output.read(), killed, busy_seconds() - cpu_before)


def busy_seconds():
    times = psutil.cpu_times()
    return times.user + times.system


def level_the_ground(command):
    """No contender waits for another's unflushed writes, or is the one to fetch the input from the disk."""
    if hasattr(os, "sync"):
        os.sync()
    for path in (word for word in command if str(word).endswith(".csv")):
        with path.open("rb") as file:
            while file.read(1 << 20):
                pass


def median(timings):
    finished = [timing for timing in timings if not timing.killed]
    if not finished:
        return timings[0]
    measures = ("seconds", "megabytes", "cpu_seconds")
    return Timing(**{name: statistics.median(getattr(timing, name) for timing in finished) for name in measures})
