"""The commands that start, settle and list runs."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from deltadesk.core.cli.common import (
    HERE,
    JsonOption,
    NoteOption,
    RunArgument,
    WorkspaceOption,
    parse_parameters,
    print_json,
    print_json_list,
    print_result,
    say,
)
from deltadesk.core.requests import MANUAL, ApplyRequest, Request, RunRequest, UndoRequest
from deltadesk.core.results import Progress, RunResult, Status
from deltadesk.core.runs.process.parent import RunHandle
from deltadesk.core.workspace import Workspace

_HEADINGS = ("Run", "Started", "Pipeline", "Status", "Read", "New", "Updated", "Deleted", "Rejected")
_LINES_AT_ONCE = 1000


def follow(handle: RunHandle) -> RunResult:
    with _progress_bar() as show:
        while True:
            try:
                if result := handle.wait(0.1):
                    return result
                show(handle.progress)
            except KeyboardInterrupt:
                handle.cancel()


@contextmanager
def _progress_bar() -> Iterator[Callable[[Progress], None]]:
    if not sys.stderr.isatty():
        yield lambda progress: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TextColumn("{task.fields[rows]}"),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=1, rows="")

        def show(progress: Progress) -> None:
            stage = progress.waiting or progress.doing or progress.stage or "Starting"
            rows = f"{progress.rows:,} rows" if progress.rows else ""
            # At 1, Rich would stop the clock, though more stages follow.
            bar.update(task, description=stage, completed=min(progress.fraction or 0, 0.999), rows=rows)

        yield show


def register(app: typer.Typer) -> None:
    for command in (run, apply, discard, undo, cancel, runs):
        app.command()(command)


def run(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The pipeline.")],
    param: Annotated[list[str] | None, typer.Option(metavar="K=V", help="A parameter's value for this run.")] = None,
    file: Annotated[Path | None, typer.Option(metavar="PATH", help="Read this file, this once.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Save a plan and write nothing.")] = False,
    accept: Annotated[bool, typer.Option("--accept", help="Go past the guard.")] = False,
    reconcile: Annotated[bool, typer.Option("--reconcile", help="Also restore drifted records.")] = False,
    scheduled: Annotated[bool, typer.Option("--scheduled", help="For an orchestrator: let no plans pile up.")] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = HERE,
) -> int:
    """Run a pipeline."""
    # As everywhere, a relative path means the workspace; but a path that the shell completed must work too.
    path = file and (
        file.absolute() if file.exists() and not (workspace / file).exists() else (workspace / file).absolute()
    )
    trigger = "orchestrator" if scheduled else MANUAL
    request = RunRequest(name, parse_parameters(param), path, dry_run, accept, reconcile, trigger)
    return carry_out(request, workspace, as_json)


def apply(
    number: RunArgument,
    note: NoteOption = "",
    leave_out: Annotated[list[str] | None, typer.Option(metavar="JSON", help="A key to leave out.")] = None,
    leave_out_field: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Leave out the updates of this field only.")
    ] = None,
    leave_out_finding: Annotated[
        list[str] | None, typer.Option(metavar="FINDING", help="Leave out a finding, by its number.")
    ] = None,
    no_deletes: Annotated[bool, typer.Option("--no-deletes", help="Leave out all deletes.")] = False,
    normal: Annotated[
        list[str] | None, typer.Option(metavar="FINDING", help="A finding, by its number, that is normal here.")
    ] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = HERE,
) -> int:
    """Write a held or planned run's plan. Later runs skip what is left out."""
    keys: frozenset[str] = frozenset()
    if leave_out:
        from deltadesk.core.cli.cache import parse_record

        with Workspace.open(workspace) as opened:
            keys = frozenset(opened.runs.key_in_plan(number, parse_record(text)) for text in leave_out)
    fields, findings, usual = (frozenset(names or ()) for names in (leave_out_field, leave_out_finding, normal))
    return carry_out(ApplyRequest(number, note, keys, no_deletes, fields, findings, usual), workspace, as_json)


def discard(
    number: RunArgument, note: NoteOption = "", as_json: JsonOption = False, workspace: WorkspaceOption = HERE
) -> None:
    """Drop a held or planned run's plan."""
    with Workspace.open(workspace) as opened:
        result = opened.runs.discard(number, note)
    if as_json:  # The status is the command's; `runs` lists the run as discarded.
        print_json(replace(result, status=Status.SUCCEEDED))
    else:
        say(f"Run {number} of {result.pipeline}: {result.message}")


def undo(
    number: RunArgument, note: NoteOption = "", as_json: JsonOption = False, workspace: WorkspaceOption = HERE
) -> int:
    """Reverse a run, as a new run."""
    return carry_out(UndoRequest(number, note), workspace, as_json)


def cancel(number: RunArgument, workspace: WorkspaceOption = HERE) -> None:
    """Cancel a run that is working."""
    with Workspace.open(workspace) as opened:
        opened.runs.cancel(number)
    say(f"Run {number} was asked to stop.")


def runs(
    pipeline: Annotated[str | None, typer.Option(metavar="NAME", help="Only this pipeline's runs.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, max=10**9, help="Only the newest so many.")] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = HERE,
) -> None:
    """List runs, newest first."""
    from deltadesk.core.api.runs import RunFilter

    with Workspace.open(workspace) as opened:
        found = opened.runs.each(RunFilter(pipeline), limit)
        if as_json:
            print_json_list(found)
        else:
            _print_table(map(_line, found))


def _print_table(lines: Iterator[tuple[str, ...]]) -> None:
    """As they come. The first lines set the columns' widths, and a later one may widen them."""
    batch: list[tuple[str, ...]] = [_HEADINGS, *islice(lines, _LINES_AT_ONCE)]
    if len(batch) == 1:
        say("There are no runs yet.")
        return
    widths = [0] * len(_HEADINGS)
    while batch:
        widths = [max(width, *map(len, column)) for width, *column in zip(widths, *batch, strict=True)]
        for line in batch:
            say("  ".join(c.ljust(widths[i]) if 1 <= i <= 3 else c.rjust(widths[i]) for i, c in enumerate(line)))
        batch = list(islice(lines, _LINES_AT_ONCE))


def carry_out(request: Request, folder: Path, as_json: bool) -> int:
    with Workspace.open(folder) as workspace:
        handle = workspace.start(request)
        _ = workspace.logs  # Closing needs it, and until then this process only waits.
        result = follow(handle)
    print_result(result, as_json=as_json)
    return result.status.exit_code


def _line(result: RunResult) -> tuple[str, ...]:
    found = result.detected
    changes = [f"{count:,}" for count in (found.new, found.updated, found.deleted)] if found else ["-"] * 3
    started = f"{result.started.astimezone():%Y-%m-%d %H:%M}" if result.started else ""
    return (
        str(result.run),
        started,
        result.pipeline,
        result.status,
        f"{result.read:,}",
        *changes,
        f"{result.rejected:,}",
    )
