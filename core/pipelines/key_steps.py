"""The part of a pipeline that makes the key, so that an erased record is known before any step can reject it.

Each of the source's rows carries a mark through those steps, which tells what records it went into.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from deltadesk.core.config.names import fold
from deltadesk.core.engine.dataset import Column, Dataset, Table
from deltadesk.core.engine.engine import Engine
from deltadesk.core.expressions.tree import Node
from deltadesk.core.pipelines.files import PipelineFile
from deltadesk.core.pipelines.model import Pipeline
from deltadesk.core.pipelines.relatives import Relatives
from deltadesk.core.steps.step import Step
from deltadesk.core.transforms.aggregate import AggregateTransform, Total
from deltadesk.core.transforms.attach import AttachTransform
from deltadesk.core.transforms.base import Transform, drop_rows
from deltadesk.core.transforms.deduplicate import DeduplicateTransform
from deltadesk.core.transforms.evaluation import parsed
from deltadesk.core.transforms.filter import FilterTransform
from deltadesk.core.transforms.flatten import FlattenTransform
from deltadesk.core.transforms.hierarchy import HierarchyTransform
from deltadesk.core.transforms.map import MapTransform
from deltadesk.core.transforms.pipeline import PipelineTransform

_MARK = "deltadesk_mark_"


@dataclass
class _Later:
    """What the key steps after this one need."""

    fields: set[str]  # folded
    exist: bool = False  # Then a Map may free a name for them.
    children: bool = False  # until then a Hierarchy is left out, since each row has its parent's fields
    totals: bool = False  # which depend on what was filtered
    groups: int = 0


def key_steps(
    relatives: Relatives, pipeline: PipelineFile, parameters: Mapping[str, str], key: Sequence[str]
) -> PipelineFile | None:
    """With only the types and expressions that go into these folded fields, also those of child pipelines.

    None if they are as the source has them. The steps may name fields that are missing, which must count as empty.
    """
    top = fold(pipeline.settings.source.transaction_type)
    narrowed = _key_part(relatives, pipeline, parameters, top, _Later(set(key)))
    return narrowed if narrowed.settings.transforms or narrowed.settings.source.types else None


def marked(engine: Engine, dataset: Dataset) -> Dataset:
    numbers = {table.type: number for number, table in enumerate(dataset.top.walk())}

    def with_mark(table: Table) -> Table:
        mark = Column(f"{_MARK}{numbers[table.type]}", engine.name("c"))
        relation = engine.view(f"SELECT *, '{numbers[table.type]}:' || _row AS {mark.sql} FROM {table.relation}")
        return replace(table, relation=relation, columns=(*table.columns, mark))

    return replace(dataset, top=dataset.top.map(with_mark))


def without_rows_of(step: Step, source: Dataset, keyed: Table, roots: str) -> Dataset:
    """Without the rows that went into no other record than `roots`. `keyed` is what the key steps made of them."""
    engine = step.engine
    marks = " UNION ALL ".join(
        f"""SELECT unnest(split({column.sql}, ', ')) AS mark, {column.name[-1].isdigit()} AS is_own,
                   _root IN (FROM {roots}) AS is_erased FROM {table.relation}"""
        for table in keyed.walk()
        for column in table.columns
        if _MARK in column.name
    )
    gone = engine.table(f"""
        SELECT mark FROM ({marks}) GROUP BY mark
        HAVING coalesce(bool_and(is_erased) FILTER (is_own), bool_and(is_erased))
    """)
    for number, table in enumerate([*source.top.walk()]):
        rows = engine.table(f"SELECT _row FROM {table.relation} WHERE '{number}:' || _row IN (FROM {gone})")
        if number:
            step.forget(table, rows)
            source, _ = drop_rows(step, source, table.type, rows)
        else:
            source = step.keep_out(source, engine.view(f"SELECT _row AS _root FROM {rows}"))
    return source


def _key_part(
    relatives: Relatives, pipeline: PipelineFile, parameters: Mapping[str, str], top: str, later: _Later
) -> PipelineFile:
    """It also adds to `later` what it needs."""
    settings, kept, needed = pipeline.settings, list[Transform](), later.fields
    tops = _top_types(relatives, settings, parameters, top)
    for step, top in reversed(list(zip(settings.transforms, tops, strict=False))):
        if isinstance(step, PipelineTransform):
            child = relatives.load(step.pipeline, parameters)
            part = _key_part(relatives, child, child.parameters(parameters), top, later)
            source = part.settings.source
            renamed = [fold(old) for old, new in source.renamed.items() if fold(new) in needed]
            needed.update(renamed)
            if renamed or source.types or part.settings.transforms:
                kept.insert(0, step.model_copy(update={"pipeline": relatives.add_variant(part)}))
        elif later.children or fold(getattr(step, "transaction_type", None) or top) == top:
            kept[:0] = _narrowed(step, later)
        later.exist |= bool(kept)
    types = {name: kind for name, kind in settings.source.types.items() if fold(name) in needed}
    source = settings.source.model_copy(update={"types": types})
    return replace(pipeline, settings=settings.model_copy(update={"source": source, "transforms": kept}))


def _top_types(relatives: Relatives, settings: Pipeline, parameters: Mapping[str, str], top: str) -> list[str]:
    """The folded type of the top-level records before each step, and after the last."""
    tops = [top]
    for step in settings.transforms:
        if isinstance(step, PipelineTransform):
            child = relatives.load(step.pipeline, parameters)
            top = _top_types(relatives, child.settings, child.parameters(parameters), top)[-1]
        elif isinstance(step, HierarchyTransform) and fold(step.transaction_type or top) == top:
            top = fold(step.parent_type)
        tops.append(top)
    return tops


def _narrowed(step: Transform, later: _Later) -> Iterator[Transform]:
    """It also adds to `later` what the step needs."""
    needed, is_needed = later.fields, any(map(step.sets, later.fields))
    change: dict[str, object] = {} if later.children else {"transaction_type": None}
    match step:
        case MapTransform() if is_needed or later.exist:
            needed.update([fold(old) for old, new in step.rename.items() if fold(new) in needed])
            fields: dict[str, str] = {}
            for name, expression in reversed(step.fields.items()):
                if fold(name) in needed:
                    fields = {name: expression, **fields}
                    needed.update(_fields_in(parsed(expression)))
            change["fields"] = fields
        case FlattenTransform():
            needed.update([*step.origins(needed)])
            later.children = True
        case AggregateTransform() if is_needed or later.children:
            totals = [total for total in step.totals if fold(total.name) in needed]
            needed.update(name for total in totals if total.of for name in _fields_in(parsed(total.of)))
            change["totals"] = totals or [Total(name=step.totals[0].name, function="count")]
            later.children, later.totals = True, later.totals or is_needed
        case HierarchyTransform() if later.children:
            needed.update(map(fold, step.by))
            yield step.model_copy(update={"parent_fields": [n for n in step.parent_fields if fold(n) in needed]})
            # The parent keeps the marks of its rows, as later steps may drop those.
            later.groups += 1
            marks = Total(name=f"{_MARK}{later.groups}_group", function="join", of=f"{_MARK}0")
            yield AggregateTransform(transaction_type=step.parent_type, child_type=step.child_type, totals=[marks])
            return
        case AttachTransform() if later.children:
            needed.update(map(fold, step.by))
            change |= {"allow_childless": True, "ignore_orphans": True}
        case FilterTransform() if later.totals:
            needed.update(_fields_in(parsed(step.keep)))
        case DeduplicateTransform() if later.totals:
            needed.update(
                fold(name) for entry in (*step.by, *step.order_by) for name in (entry, entry.rsplit(" ", 1)[0])
            )
        case _:
            return
    yield step.model_copy(update=change)


def _fields_in(node: Node) -> Iterator[str]:
    yield from map(fold, node.origins())
    for argument in node.args:  # A lookup's key is no origin.
        yield from _fields_in(argument)
