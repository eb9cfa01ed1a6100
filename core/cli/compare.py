"""The command that compares two tables."""

import gc
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from deltadesk.core.cli.common import JsonOption, parse_pairs, print_json, say
from deltadesk.core.errors import SettingError, counted
from deltadesk.core.files import Scratch
from deltadesk.core.formats.escaping import one_line
from deltadesk.core.runs.failures import explained
from deltadesk.core.workspace import Workspace

if TYPE_CHECKING:
    from deltadesk.core.api.compare import Comparison
    from deltadesk.core.api.listing import ColumnInfo, Row

_CANNOT_TELL = 2
_RECORDS_PRINTED = 20
_FORMATS = {".xlsx": "xlsx", ".html": "html", ".pdf": "pdf", ".txt": "text"}


def _names(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=f"{help} May be repeated.")


def register(app: typer.Typer) -> None:
    app.command()(compare)


def compare(
    left: Annotated[
        str,
        typer.Argument(metavar="LEFT", help="A file, web address, CONNECTION:PATH or object."),
    ],
    right: Annotated[str, typer.Argument(metavar="RIGHT", help="The other table.")],
    key: Annotated[list[str] | None, _names("--key", "COLUMN", "Identifies a record. Default: as found.")] = None,
    match: Annotated[list[str] | None, _names("--match", "LEFT=RIGHT", "Two columns that belong together.")] = None,
    ignore: Annotated[list[str] | None, _names("--ignore", "COLUMN", "A column not to compare.")] = None,
    ignore_case: Annotated[bool, typer.Option("--ignore-case", help="Capitals make no difference.")] = False,
    ignore_spaces: Annotated[bool, typer.Option("--ignore-spaces", help="Spaces make no difference.")] = False,
    ignore_zeros: Annotated[bool, typer.Option("--ignore-zeros", help="Leading zeros make no difference.")] = False,
    tolerance: Annotated[float, typer.Option(metavar="NUMBER", help="Numbers at most this far apart agree.")] = 0,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Save as .xlsx, .html, .pdf or .txt.")] = None,
    as_json: JsonOption = False,
    workspace: Annotated[Path | None, typer.Option(metavar="DIR", help="For a cache object or a connection.")] = None,
) -> int:
    """Compare two tables, and store nothing. Exit code 0 if they agree, 1 if not, 2 if it cannot tell."""
    gc.disable()  # Importing makes many objects and no garbage.
    from deltadesk.core.api.compare import Options

    gc.enable()
    try:
        if output and output.suffix.lower() not in _FORMATS:
            raise SettingError(f"{output.name} must end in .xlsx, .html, .pdf or .txt.")
        options = Options(
            tuple(key or ()),
            parse_pairs(match, "--match takes LEFT=RIGHT"),
            tuple(ignore or ()),
            ignore_case,
            ignore_spaces,
            Decimal(str(tolerance)),
            ignore_zeros,
        )
        with ExitStack() as stack:
            opened = stack.enter_context(closing(Workspace.open(workspace or stack.enter_context(Scratch()))))
            one, other = (_settings(name, opened, has_objects=bool(workspace)) for name in (left, right))
            comparison = stack.enter_context(closing(opened.compare.read(one, other))).compare(options)
            if output:
                comparison.export(output, _FORMATS[output.suffix.lower()])
            lines = [] if as_json else _lines(comparison)
    except Exception as error:  # Exit code 1 must mean that the tables differ, and nothing else.
        message = str(explained(error))
        if as_json:
            print_json({"status": "invalid", "message": message})
        else:
            print(one_line(message), file=sys.stderr)
        return _CANNOT_TELL
    if as_json:
        print_json(asdict(comparison.summary))
    else:
        say("\n".join(map(one_line, lines)))
    return 0 if comparison.summary.agree else 1


def _settings(name: str, workspace: Workspace, *, has_objects: bool) -> dict[str, Any]:
    from deltadesk.core.sources.files.recognising import settings_for

    path = Path(name).expanduser()
    if has_objects and not path.exists() and any(one.name == name for one in workspace.cache.objects()):
        return {"kind": "cache", "object": name}
    return workspace.sources.named_elsewhere(name) or settings_for(path, workspace.folder)


def _lines(comparison: "Comparison") -> list[str]:
    summary = comparison.summary
    lines = [summary.sentence, f"Key: {', '.join(summary.key)}", *summary.notes]
    if by_values := [f"{one.left} = {one.right}" for one in summary.columns if one.by == "values"]:
        lines.append(f"Matched by their values: {', '.join(by_values)}")
    if differing := sorted((one for one in summary.columns if one.different), key=lambda one: -(one.different or 0)):
        lines.append("Different, by column: " + ", ".join(f"{one.left} {one.different:,}" for one in differing))
    if summary.findings:
        lines += [f"Going from {summary.left} to {summary.right}:", *(f"  {one.sentence}" for one in summary.findings)]
    titles = {"only_left": f"Only in {summary.left}", "only_right": f"Only in {summary.right}"}
    for part, title in {"different": "Different", **titles, "duplicates": "Duplicate keys"}.items():
        listing = comparison.records(part)
        lines += [f"{title}:"] * bool(listing.total)
        lines += (_record_line(listing.columns, row, part) for row in listing.page(0, _RECORDS_PRINTED))
        if (more := listing.total - _RECORDS_PRINTED) > 0:
            lines.append(f"  and {counted(more, 'more record')}. See --output.")
    return lines


def _record_line(columns: Sequence["ColumnInfo"], row: "Row", part: str) -> str:
    from deltadesk.core.engine.cells import display
    from deltadesk.core.steps.problems import MASK

    keys, names, details = list[str](), list[str](), [row.detected] * (part == "duplicates")
    for column, old, new in zip(columns, row.before or row.values, row.values, strict=True):
        before, after = (MASK if column.sensitive else display(value) for value in (old, new))
        keys += [after] * column.is_key
        names += [after] * column.is_name
        details += [f'{column.name}: "{before}" → "{after}"'] * (repr(old) != repr(new))
    return "  " + "; ".join([" ".join(keys + names), *details])
