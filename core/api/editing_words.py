"""Help with what the steward types in the pipeline editor: names, completions, and an expression tried out."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from deltadesk.core.api.editing_views import Completion, Completions, ExpressionCheck, StepShape, shown, table_named
from deltadesk.core.audit.context import RunContext
from deltadesk.core.audit.step import Step, unique_names
from deltadesk.core.audit.summary import COUNTERS, expando
from deltadesk.core.config.cache import CacheSettings
from deltadesk.core.config.names import fold
from deltadesk.core.config.settings import StepSettings
from deltadesk.core.engine.cell_sql import value_kind
from deltadesk.core.engine.dataset import Dataset
from deltadesk.core.engine.expression_functions import FUNCTIONS
from deltadesk.core.engine.expression_sheet import NULL
from deltadesk.core.engine.expression_tree import ExpressionError
from deltadesk.core.errors import SettingPath
from deltadesk.core.pipelines.structure import KINDS, step_tables
from deltadesk.core.transforms.evaluation import Evaluation, parsed
from deltadesk.core.transforms.map import MapTransform
from deltadesk.core.transforms.recipes import quoted, quoted_text

_EXAMPLES = 3
_COUNTER_DETAILS = {
    "processed": "Records that came in",
    "inserted": "Records created or inserted",
    "updated": "Records changed",
    "deleted": "Records dropped or deleted",
    "errors": "Records with an error",
    "warnings": "Records with a warning",
}


def step_names(values: Mapping[str, Any]) -> dict[SettingPath, str]:
    """What logs and reports call each step."""

    def title(path: SettingPath, step: Mapping[str, Any]) -> str:
        kinds = KINDS.get(path[0])
        if kinds and step.get("kind") not in list(kinds):
            return str(step.get("name") or "Step")
        model: type[StepSettings] = kinds[step["kind"]] if kinds else CacheSettings
        return model.model_construct(name=step.get("name"), kind=step.get("kind", "")).title

    steps = dict(step_tables(values))
    return dict(zip(steps, unique_names(title(*item) for item in steps.items()), strict=True))


def completions_for(shape: StepShape, settings: Mapping[str, Any]) -> Completions:
    return Completions(
        tuple(dict.fromkeys(_in_expressions(shape, settings))), tuple(dict.fromkeys(_in_summaries(shape)))
    )


def try_expression(
    run: RunContext, dataset: Dataset, settings: Mapping[str, Any], text: str, field: str | None, condition: bool
) -> ExpressionCheck:
    """Raises `ExpressionError`."""
    table = table_named(dataset, settings.get("transaction_type"))
    if settings.get("kind") == "aggregate" and table.children:
        table = table_named(dataset, settings.get("child_type"), table.children[0].type)
    step = Step(run, MapTransform(), "transform")
    evaluation = Evaluation(step, dataset, table)
    compiler = evaluation.compiler
    for name, earlier in settings.get("fields", {}).items():
        if field is not None and fold(name) == fold(field):
            break
        value = NULL
        with suppress(ExpressionError):  # Its own line says what is wrong with it.
            value = compiler.value(parsed(earlier))
        compiler.fields.own[fold(name)] = evaluation.keep(value, name)
    compiler.sheet.faults.clear()
    compiler.fields.absent.clear()
    column = evaluation.keep(compiler.condition(parsed(text)) if condition else compiler.value(parsed(text)))
    evaluation.run()
    examples = run.engine.rows(f"SELECT {shown(column)} FROM {evaluation.results} ORDER BY _row LIMIT {_EXAMPLES}")
    messages = run.engine.rows(f"""
        SELECT message FROM {run.problems.relation} WHERE step = {step.index} ORDER BY _row LIMIT {_EXAMPLES}
    """)
    problems = tuple(message.removeprefix(f"{step.name}: ") for (message,) in messages)
    return ExpressionCheck("", None, value_kind(column.type), tuple(example for (example,) in examples), problems)


def _in_expressions(shape: StepShape, settings: Mapping[str, Any]) -> Iterator[Completion]:
    types = {fold(info.name): info for info in shape.before}
    own = types.get(fold(settings.get("transaction_type") or ""), next(iter(shape.before), None))
    if own and settings.get("kind") == "aggregate":
        children = (info for info in shape.before if info.parent == own.name)
        own = types.get(fold(settings.get("child_type") or "")) or next(children, own)
    names = {fold(info.name) for info in own.fields} if own else set()
    yield from (Completion(quoted(info.name), "field", info.kind) for info in (own.fields if own else ()))
    for name in settings.get("fields", ()):
        if name.strip() and fold(name) not in names:
            yield Completion(quoted(name), "field", "set by this step")
    while own and own.parent:
        own = types[fold(own.parent)]
        yield from (Completion(f"{quoted(own.name)}.{quoted(info.name)}", "field", info.kind) for info in own.fields)
    yield from (Completion(f"${name}", "parameter", "parameter") for name in shape.parameters if name.isidentifier())
    for alias, fields in shape.lookups.items():
        yield Completion(quoted_text(alias), "lookup", "lookup")
        yield from (
            Completion(quoted(i.name), "lookup", f"field of {alias}") for i in fields if fold(i.name) not in names
        )
    for function in FUNCTIONS.values():
        yield Completion(f"{function.name}(", "function", f"{function.signature}: {function.description}")


def _in_summaries(shape: StepShape) -> Iterator[Completion]:
    for info in (*shape.after, *shape.before):
        for counter in COUNTERS:
            yield Completion(expando(info.name, counter.upper(), counter=True), "counter", _COUNTER_DETAILS[counter])
    for info in shape.after:
        yield from (Completion(expando(info.name, f.name), "field", "One line for each record") for f in info.fields)
