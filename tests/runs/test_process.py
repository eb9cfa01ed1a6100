"""Runs in their own processes, side by side."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psutil
import pytest

from deltadesk.core import Workspace
from deltadesk.core.cache.writer import one_writer
from deltadesk.core.requests import ApplyRequest, DeliverRequest, RunRequest
from deltadesk.core.runs.process.launcher import head_start
from deltadesk.core.steps.monitor import Monitor
from deltadesk.core.store.runs import alive_lock
from support.scratch import OBJECT, Scratch, table
from support.servers import wait_until
from support.systems import KILL, not_under_wine


@contextmanager
def stalled_run(ws):
    """A real run that has read its file and waits for the object."""
    ws.pipeline()
    ws.run(table([1]))
    ws.write("data.csv", table([1, 2]))
    with one_writer(ws.environment.store, OBJECT, Monitor()):
        handle = ws.workspace.start(RunRequest("p"))
        wait_until(lambda: "another write" in handle.progress.waiting or handle.result, "the run to wait")
        yield handle
    handle.finish()


def test_a_second_run_is_refused_naming_the_first_and_readers_go_on(any_store):
    with stalled_run(any_store) as first:
        second = any_store.run(status="failed")
        assert (second.run, "Run 2 of p, started by steward" in second.message) == (None, True)
        assert (any_store.workspace.runs.get(2).status, first.progress.read) == ("running", 2)
        assert len(any_store.cached()) == 1
    assert (first.result.status, len(any_store.cached())) == ("succeeded", 2)


def test_an_action_waits_for_the_writer(any_store):
    any_store.pipeline()
    waiting = Monitor()
    with ThreadPoolExecutor() as threads:
        with one_writer(any_store.environment.store, OBJECT, Monitor()):
            action = threads.submit(any_store.workspace.cache.put, OBJECT, {"id": "1"}, "", waiting)
            wait_until(lambda: waiting.sample().waiting, "the action to wait")
            assert any_store.cached() == []
        assert action.result().synced.inserts.successful == 1


def test_another_process_can_follow_and_cancel_a_run(ws):
    with stalled_run(ws) as handle:
        wait_until(lambda: (seen := ws.workspace.runs.progress(2)) and seen.waiting, "progress to be published")
        ws.command("cancel", 2)
        assert handle.finish().status == "cancelled"
    assert (ws.workspace.runs.get(2).status, len(ws.cached())) == ("cancelled", 1)


def test_a_run_waits_visibly_for_the_store_and_can_be_cancelled(ws):
    ws.pipeline()
    ws.write("data.csv", table([1]))
    with ws.environment.store.writing():
        handle = ws.workspace.start(RunRequest("p"))
        wait_until(lambda: handle.progress.waiting == "Waiting for its turn in the store", "the run to wait")
        handle.cancel()
        assert handle.finish().status == "cancelled"
    assert ws.cached() == []


def test_apply_keeps_no_hold_on_the_store_while_it_waits_for_a_discard(ws):
    ws.pipeline()
    plan, waiting = ws.run(table([1]), dry_run=True, status="planned"), Monitor()
    with ThreadPoolExecutor() as threads, ws.environment.store.lock(alive_lock(plan.run)):
        applying = threads.submit(ws.execute, ApplyRequest(plan.run), "succeeded", waiting)
        wait_until(lambda: waiting.sample().waiting, "apply to wait")
        ws.pipeline("other")
        assert ws.run(name="other").detected.new == 1
    assert applying.result().synced.inserts.successful == 1


def test_cancel_in_the_middle_of_the_write_leaves_nothing(any_store):
    class CancelAfterOneBatch(Monitor):
        def advance(self, rows, total=None):
            if self.sample().stage == "Write":
                self.cancel()
            super().advance(rows, total)

    any_store.pipeline()
    any_store.run(table([0]))
    monitor = CancelAfterOneBatch()
    any_store.run(table(range(25_000)), status="cancelled", monitor=monitor)
    assert 0 < monitor.sample().synced.inserts.successful < 24_999
    assert len(any_store.cached()) == 1


def test_a_run_whose_process_is_killed_reads_interrupted(ws):
    with stalled_run(ws) as handle:
        os.kill(handle.process_id, KILL)
        assert (handle.finish().run, handle.result.status) == (2, "interrupted")
    assert ws.run().detected.new == 1


def test_a_run_does_not_outlive_its_command(ws):
    ws.pipeline()
    ws.write("data.csv", table([1]))
    script = "from deltadesk.core import Workspace; Workspace.open().run('p')"
    with one_writer(ws.environment.store, OBJECT, Monitor()):
        with subprocess.Popen([sys.executable, "-c", script], cwd=ws.folder) as command:
            wait_until(ws.workspace.runs.find, "the run to begin")
            command.kill()
        wait_until(lambda: ws.workspace.runs.get(1).status == "interrupted", "the run to end")
    assert ws.cached() == []


@not_under_wine("Wine's server can crash when a process is killed as it starts.")
def test_with_a_head_start_each_run_finds_a_waiting_process_and_none_is_left(ws):
    def waiting():
        return [child for child in psutil.Process().children() if child.pid not in others]

    ws.pipeline()
    ws.write("data.csv", table([1]))
    others = [child.pid for child in psutil.Process().children()]
    with head_start(beside_a_window=True):
        for _ in range(2):
            [spare] = wait_until(waiting, "a process to wait")
            handle = ws.workspace.start(RunRequest("p"))
            assert (handle.process_id, handle.finish().status) == (spare.pid, "succeeded")
            others.append(spare.pid)
        [spare] = wait_until(waiting, "a process to wait")
        assert spare.nice() != psutil.Process().nice() or spare.nice() == 19  # There is no lower priority than 19.
        others.append(spare.pid)
        spare.kill()
        wait_until(
            lambda: spare.status() == psutil.STATUS_ZOMBIE if psutil.POSIX else not spare.is_running(), "its end"
        )
        handle = ws.workspace.start(RunRequest("p"))
        assert handle.finish().status == "succeeded"
        wait_until(lambda: {child.pid for child in waiting()} - {handle.process_id}, "a process to wait")
    assert waiting() == []


def test_a_file_in_the_workspace_is_never_run_as_code(ws, monkeypatch):
    ws.pipeline()
    ws.write("data.csv", table([1]))
    ws.write("duckdb.py", "raise SystemExit(9)")
    monkeypatch.chdir(ws.folder)
    assert ws.workspace.run("p").status == "succeeded"


def test_the_command_itself_loads_no_heavy_library():
    script = "import sys, deltadesk.core.cli.app as cli; cli.build_app(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"PySide6", "sqlalchemy", "duckdb", "pydantic", "typer"}.intersection(loaded) == {"typer"}


class WhileReading(Monitor):
    """Something happens once the source has been read, as it may while a slow one is."""

    def __init__(self, event):
        super().__init__()
        self._events = [event]

    def update(self, **figures):
        super().update(**figures)
        if "read" in figures and self._events:
            self._events.pop()()


@pytest.mark.parametrize("key", [["id"], None])
@pytest.mark.parametrize("review", ["", "[review]\nrequired = true\n"])
def test_a_run_that_lost_its_lock_does_not_write_over_newer_data(ws, postgres, monkeypatch, key, review):
    ws.store_on(postgres.database(), monkeypatch)
    ws.pipeline(key=key, rest=f'[[outputs]]\nkind = "file"\npath = "out.csv"\nrecords = "accepted"\n{review}')

    def restart_and_run():
        postgres.stop()
        postgres.start()
        with Scratch(ws.folder, user="colleague") as other, ThreadPoolExecutor() as thread:
            thread.submit(other.run, table([1], "newer"), accept=True).result()

    lost = ws.run(table([1], "older"), monitor=WhileReading(restart_and_run), status="failed")
    assert "connection to the store was lost" in lost.message
    assert [run.status for run in ws.workspace.runs.find()] == ["succeeded", "failed"]
    assert "newer" in (ws.folder / "out.csv").read_text()
    assert not key or ws.cached() == [{"id": "1", "v": "newer"}]
    ws.command("verify")


def test_a_fault_in_following_a_run_ends_it(ws):
    def broken():
        raise RuntimeError

    ws.pipeline()
    ws.write("data.csv", table([1]))
    with closing(Workspace.open(ws.folder, clock=broken)) as workspace:
        handle = workspace.start(RunRequest("p"))
        result = handle.wait(60)
    assert (result.status, "RuntimeError" in result.message) == ("interrupted", True)
    assert ws.run().detected.new == 1


def test_a_run_keeps_the_workspace_s_time(ws, clock):
    ws.pipeline()
    ws.write("data.csv", table([1]))
    result = ws.workspace.run("p")
    assert (result.started, ws.workspace.cache.objects()[0].changed) == (clock.now, clock.now)


def test_only_reading_the_source_makes_the_data_fresh(ws):
    ws.pipeline()
    read = ws.run(table([1]))
    retried = ws.execute(DeliverRequest("p"))
    assert (retried.kind, retried.trigger) == ("delivery", "manual")
    assert ws.workspace.pipelines.info("p").last_read == read.started
