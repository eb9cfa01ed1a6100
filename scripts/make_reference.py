"""Rewrites the generated part of docs/settings.md and docs/commands.md from the models and the commands."""

import inspect
import json
import re
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from deltadesk.core.cli.app import build_app
from deltadesk.core.config.connections import CONNECTIONS
from deltadesk.core.config.settings import AuditSettings, KindSettings, StepSettings
from deltadesk.core.config.triggers import TRIGGERS
from deltadesk.core.config.workspace import WorkspaceSettings
from deltadesk.core.outputs import OUTPUTS
from deltadesk.core.pipelines.model import Pipeline
from deltadesk.core.sources import SOURCES
from deltadesk.core.transforms import TRANSFORMS

DOCS = Path(__file__).parents[1] / "docs"
MARK = "<!-- scripts/make_reference.py writes the rest of this page. -->\n"
_FAMILIES = {
    "source": SOURCES,
    "transforms": TRANSFORMS,
    "outputs": OUTPUTS,
    "triggers": TRIGGERS,
    "connections": CONNECTIONS,
}
_WORDS = {str: "text", int: "whole number", float: "number", bool: "true or false"}


def pages() -> dict[Path, str]:
    generated = {"settings.md": _settings(), "commands.md": _commands(typer.main.get_command(build_app()), [])}
    return {
        DOCS / name: (DOCS / name).read_text(encoding="utf-8").partition(MARK)[0] + MARK + "\n".join(lines) + "\n"
        for name, lines in generated.items()
    }


def _settings() -> Iterator[str]:
    yield from ("", "## A pipeline file", *_table(Pipeline.model_fields))
    yield from ("", "### Every step", "", "The source, each transform, the cache write and each output take these.")
    yield from _table({"name": StepSettings.model_fields["name"], **_prefixed("audit", AuditSettings)})
    yield from _tables_of(Pipeline)
    yield from ("", "## workspace.toml", *_tables_of(WorkspaceSettings))


def _tables_of(file: type[BaseModel]) -> Iterator[str]:
    for name, field in file.model_fields.items():
        if not (model := _model_in(field.annotation)):
            continue
        origin = get_origin(field.annotation)
        header = f"[[{name}]]" if origin is list else f"[{name}.NAME]" if origin is dict else f"[{name}]"
        yield from ("", f"### `{header}`", *_table(_own_fields(model, StepSettings)))
        for kind in _FAMILIES.get(name, ()):
            variant = _FAMILIES[name][kind]
            about = " ".join(inspect.cleandoc(variant.__doc__ or "").split())
            yield from ("", f'#### `{header}` with `kind = "{kind}"`', "", about, *_table(_own_fields(variant, model)))


def _own_fields(model: type[BaseModel], base: type[BaseModel]) -> dict[str, FieldInfo]:
    inherited = {"kind", *base.model_fields} if issubclass(model, KindSettings) else set()
    fields = {}
    for name, field in model.model_fields.items():
        if name not in inherited:
            inner = _model_in(field.annotation)
            is_one_table = inner and get_origin(field.annotation) not in (list, dict)
            fields |= ({} if is_one_table else {name: field}) | (_prefixed(name, inner) if inner else {})
    return fields


def _prefixed(name: str, model: type[BaseModel]) -> dict[str, FieldInfo]:
    return {f"{name}.{inner}": field for inner, field in _own_fields(model, BaseModel).items()}


def _table(fields: dict[str, FieldInfo]) -> Iterator[str]:
    rows = [
        f"| `{name}` | {_values(field.annotation)} | {_default(field)} | {_cell(field.description or '')} |"
        for name, field in fields.items()
        if fields is not Pipeline.model_fields or not _model_in(field.annotation)
    ]
    if rows:
        yield from ("", "| Setting | Takes | Default | Meaning |", "|---|---|---|---|", *rows)


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _values(annotation: Any) -> str:
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _values(inner[0])
    if origin is Literal:
        return ", ".join(f"`{json.dumps(value)}`" for value in inner)
    if origin in (Union, types.UnionType):
        options = [_values(option) for option in inner if option is not type(None)]
        return "any value" if len(options) > 2 else " or ".join(options)
    if origin in (list, dict):
        return f"{'list' if origin is list else 'table'} of {_values(inner[-1])}"
    return "tables" if _model_in(annotation) else _WORDS[annotation]


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "needed"
    value = field.get_default(call_default_factory=True)
    return "" if value in (None, "", [], {}) else f"`{_cell(json.dumps(value, ensure_ascii=False))}`"


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|").replace("<", "&lt;")


def _commands(command: Any, words: list[str]) -> Iterator[str]:
    subcommands = getattr(command, "commands", {})
    if words and (not subcommands or command.invoke_without_command):
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        usage = " ".join([*words, *(p.metavar for p in arguments)])
        yield from ("", f"### `deltadesk {usage}`", "", " ".join(command.help.split()))
        if rows := [_row(p, typer.Context(command)) for p in command.params if p.name != "workspace"]:
            yield from ("", "| Takes | Meaning |", "|---|---|", *rows)
    for name in sorted(subcommands):
        yield from _commands(subcommands[name], [*words, name])


def _row(parameter: Any, context: typer.Context) -> str:
    """As in the command's help, but without Python's names for types and ranges."""
    if parameter.param_type_name == "argument":
        return f"| `{parameter.metavar}` | {_cell(parameter.help)} |"
    name = parameter.get_help_record(context)[0].replace("<str>", "TEXT").replace("<int range>", "N")
    default = f" Default: {parameter.default}." if parameter.default and not parameter.is_flag else ""
    return f"| `{_cell(re.sub('[<>]', '', name))}` | {_cell(parameter.help + default)} |"


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8", newline="\n")
