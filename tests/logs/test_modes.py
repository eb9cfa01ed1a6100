import errno
import socket
import sqlite3
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from deltadesk.core.config.workspace import LOG_MODES
from deltadesk.core.errors import DeltaDeskError
from deltadesk.core.logs.spool import Spool, spool_files
from support.logs import LogBench, event, numbered
from support.servers import wait_until


@pytest.fixture
def local(tmp_path):
    return LogBench(tmp_path)


@pytest.fixture
def unreachable(tmp_path):
    """Its database is in a folder that does not exist until a test makes it."""
    return LogBench(tmp_path, "sqlite:///away/logs.db")


@contextmanager
def locked(bench):
    with closing(sqlite3.connect(bench.folder / "logs.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@pytest.mark.parametrize("mode", LOG_MODES)
def test_every_event_arrives_in_order_by_the_end(bench, mode):
    with closing(bench.open(mode)) as log:
        log.write(numbered(0, 1))
        log.write(iter(numbered(1, 1200)))
        log.write([])
        log.write(numbered(1200, 1201, run=None))
    assert bench.read() == numbered(0, 1200) + numbered(1200, 1201, run=None)
    assert list((bench.state_folder / "log-spool").iterdir()) == []


def test_synch_has_committed_each_write_when_it_returns(bench):
    with closing(bench.open("synch")) as log:
        for count in range(1, 4):
            log.write(numbered(count - 1, count))
            assert bench.read() == numbered(0, count)


@pytest.mark.parametrize("mode", ["asynch", "synchFirstLog"])
def test_later_writes_do_not_wait_for_a_busy_database(local, mode):
    with closing(local.open(mode)) as log:
        log.write(numbered(0, 1))
        wait_until(lambda: local.backlog == 0, "the first event")
        with locked(local):
            log.write(numbered(1, 5))
            assert (local.read(), local.backlog) == (numbered(0, 1), 4)
    assert local.read() == numbered(0, 5)


@pytest.mark.parametrize("mode", ["synch", "synchFirstLog"])
def test_the_first_write_fails_without_the_database_and_its_event_arrives_later(unreachable, mode):
    with closing(unreachable.open(mode)) as log, pytest.raises(DeltaDeskError, match=r"log database.*folder exists"):
        log.write(numbered(0, 1))
    (unreachable.folder / "away").mkdir()
    unreachable.deliver_backlog()
    assert unreachable.read() == numbered(0, 1)


def test_a_backlog_arrives_before_the_next_runs_events(unreachable):
    unreachable.write(numbered(0, 3), mode="asynch")
    unreachable.write(numbered(3, 5, run=2), mode="asynch")
    assert unreachable.backlog == 5
    (unreachable.folder / "away").mkdir()
    unreachable.write(numbered(5, 6, run=3))
    assert unreachable.read() == numbered(0, 3) + numbered(3, 5, run=2) + numbered(5, 6, run=3)
    assert unreachable.backlog == 0


def test_a_restart_between_two_writes_is_no_outage(tmp_path, server_database):
    bench = LogBench(tmp_path, server_database.url, server_database.password)
    with closing(bench.open("synch")) as log:
        log.write(numbered(0, 2))
        server_database.server.stop()
        server_database.server.start()
        log.write(numbered(2, 4))
    assert bench.read() == numbered(0, 4)


@pytest.mark.parametrize("mode", LOG_MODES)
def test_an_outage_after_the_cache_write_only_delays_events(tmp_path, server_database, mode):
    bench = LogBench(tmp_path, server_database.url, server_database.password)
    with closing(bench.open(mode)) as log:
        log.write(numbered(0, 1500))
        log.stop_failing()
        with server_database.server.stopped():
            log.write(numbered(1500, 1600))
            log.write(numbered(1600, 1700))
            assert bench.backlog >= 200
        wait_until(lambda: bench.backlog == 0, "the writer to try again by itself")
        log.write(numbered(1700, 1701))
    assert bench.read() == numbered(0, 1701)


def test_a_commit_whose_answer_was_lost_is_not_repeated(bench, monkeypatch):
    def lose_the_answer(spool, parcel):
        raise ConnectionResetError

    with monkeypatch.context() as patch:
        patch.setattr(Spool, "mark_arrived", lose_the_answer)
        with closing(bench.open("asynch")) as log:
            log.write(numbered(0, 3))
            wait_until(bench.read, "the commit")
            log.write(numbered(3, 5))
    assert (bench.read(), bench.backlog) == (numbered(0, 3), 5)
    bench.deliver_backlog()
    assert (bench.read(), bench.backlog) == (numbered(0, 5), 0)


def test_events_pending_at_a_crash_arrive_once(unreachable):
    crash = f"""
import os, pathlib
from support.logs import LogBench, numbered
LogBench(pathlib.Path({str(unreachable.folder)!r}), "sqlite:///away/logs.db").open("asynch").write(numbered(0, 2500))
os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", crash], cwd=Path(__file__).parents[1]).returncode == 9
    with spool_files(unreachable.state_folder)[0].open("ab") as file:
        file.write(b'["ours",[["2026-03-02T12:00:00+00:00",1,"cut sh')
    (unreachable.folder / "away").mkdir()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: unreachable.deliver_backlog(), range(3)))
    assert unreachable.read() == numbered(0, 2500)
    assert spool_files(unreachable.state_folder) == []


def test_writers_that_start_together_on_a_new_database_keep_their_events_apart(bench):
    together = threading.Barrier(4)

    def write(number):
        with closing(bench.open(origin=f"store {number}")) as log:
            together.wait()
            for start in range(0, 30, 10):
                log.write(numbered(start, start + 10, pipeline=f"p{number}"))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    for number in range(4):
        assert bench.read(f"store {number}", run=1) == numbered(0, 30, pipeline=f"p{number}")


def test_a_silent_server_fails_a_synch_write_and_holds_up_no_end(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        bench = LogBench(tmp_path, f"postgresql://steward@127.0.0.1:{silent.getsockname()[1]}/logs")
        with closing(bench.open(patience=0.2)) as log, pytest.raises(DeltaDeskError, match="log database did not answ"):
            log.write(numbered(0, 1))
    assert bench.backlog == 1


def test_memory_stays_bounded_during_an_outage(unreachable):
    with closing(unreachable.open("asynch")) as log:
        tracemalloc.start()
        log.write(event(f"{number:01000}") for number in range(30_000))
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    assert unreachable.backlog == 30_000
    assert held < 10_000_000


def test_no_text_is_refused_or_cut(bench):
    texts = ["", "😀 Ünï 東京", "two\nlines\r\n\u2028", "'; DROP TABLE x; -- %s :a \\", "nul\0here", "x" * 1_100_000]
    bench.write(event(text) for text in texts)
    found = [stored.message for stored in bench.read()]
    assert found[:5] == [*texts[:4], "nul␀here"]
    assert "".join(found[5:]) == texts[5]


def test_a_database_in_an_old_encoding_holds_up_no_event(tmp_path, postgres):
    database = postgres.database()
    postgres.administer("CREATE DATABASE western OWNER steward TEMPLATE template0 ENCODING 'WIN1252'")
    bench = LogBench(tmp_path, database.url.replace(database.name, "western"), database.password)
    bench.write([event("5 € in 東", step="東")])
    assert bench.read() == [event("5 € in \\u6771", step="\\u6771")]


def test_a_refused_login_is_not_retried_on_a_timer(tmp_path, postgres, monkeypatch):
    monkeypatch.setattr("deltadesk.core.logs.writer._FIRST_RETRY_SECONDS", 0)
    bench, logins = LogBench(tmp_path, postgres.database().url), []
    monkeypatch.setattr(bench.connections, "secret", lambda name: logins.append(name) or "wrong")
    with closing(bench.open("asynch")) as log:
        log.write(numbered(0, 1))
        wait_until(lambda: logins, "the first login")
        time.sleep(0.3)  # Room for a retry that must not come. A slow machine cannot fail by it.
        assert len(logins) == 1


def fill_the_disk(patch):
    """Bytes that the file has already can still be overwritten."""
    put = Spool._put

    def put_without_room(spool, position, data):
        if position:
            raise OSError(errno.ENOSPC, "No space left on device")
        put(spool, position, data)

    patch.setattr(Spool, "_put", put_without_room)
    patch.setattr("deltadesk.core.logs.writer._MOST_HELD_BYTES", 1)


@pytest.mark.parametrize("mode", LOG_MODES)
def test_a_full_disk_fails_a_run_only_before_its_cache_write_and_loses_no_event(local, monkeypatch, mode):
    with closing(local.open(mode)) as log:
        log.write(numbered(0, 1))
        with monkeypatch.context() as patch:
            fill_the_disk(patch)
            with pytest.raises(DeltaDeskError, match=r"log database.*No space left"):
                log.write([event("never logged")])
            log.stop_failing()
            log.write(numbered(1, 2500))
        log.write(numbered(2500, 2502))
    assert (local.read(), local.backlog) == (numbered(0, 2502), 0)


def test_events_that_neither_disk_nor_database_nor_memory_can_take_are_counted_in_the_log(unreachable, monkeypatch):
    with closing(unreachable.open("asynch")) as log:
        log.stop_failing()
        with monkeypatch.context() as patch:
            fill_the_disk(patch)
            log.write(numbered(0, 2))
            log.write(numbered(2, 1202))
        log.write(numbered(1202, 1203))
    (unreachable.folder / "away").mkdir()
    unreachable.deliver_backlog()
    *kept, notice, later = unreachable.read()
    assert ([*kept, later], notice.level) == (numbered(0, 2) + numbered(1202, 1203), "error")
    assert notice.message.startswith("1,200 log events went missing here. The disk was full")


def test_events_with_nowhere_to_go_at_the_end_are_reported(unreachable, monkeypatch, caplog):
    with closing(unreachable.open("asynch")) as log:
        log.stop_failing()
        fill_the_disk(monkeypatch)
        log.write(numbered(0, 2))
    assert "The last log events were lost" in caplog.text
