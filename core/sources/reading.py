"""The source step: read, accept renamed columns, apply corrections and declared types."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from deltadesk.core.config.names import did_you_mean, fold
from deltadesk.core.engine.cell_sql import text_of
from deltadesk.core.engine.dataset import SYSTEM_COLUMNS, Column, Dataset, Table, names_listed, quotable_names
from deltadesk.core.engine.spellings.columns import kind_of, read_as
from deltadesk.core.engine.spellings.terms import Reading, TwoReadings
from deltadesk.core.engine.sql import listed, literal
from deltadesk.core.errors import DeltaDeskError, counted
from deltadesk.core.sources.base import Source
from deltadesk.core.steps.naming import with_sensitive
from deltadesk.core.steps.step import Step


@dataclass(frozen=True)
class Read:
    """What the source step made."""

    records: Dataset
    as_written: Dataset  # before corrections and declared types, and with the records that the step rejected
    corrected: str | None = None  # a table (id, _root, _line, note) with a row for each value that was corrected


Corrector = Callable[[Dataset, Step], Read]
Check = Callable[[Dataset, Step], None]


def uncorrected(dataset: Dataset, step: Step) -> Read:
    return Read(dataset, dataset)


def with_declared_types(source: Source, dataset: Dataset, step: Step) -> Dataset:
    """A value that cannot be read becomes null and is flagged. Each column keeps its `sql` name."""
    for name in source.types:
        if any(table.find(name) for table in dataset.top.walk()):
            continue
        if not source.omits_empty_fields:
            columns = dataset.top.columns
            raise DeltaDeskError(
                f'{dataset.origin.name} has no column "{name}", for which a type is declared.',
                remedy=did_you_mean(name, quotable_names(columns)) or f"Its columns are: {names_listed(columns)}.",
                setting=(*step.path, "types", name),
            )
        if step.engine.count(dataset.top.relation):
            step.warn(f'No record has the field "{name}", for which a type is declared.')
    return replace(dataset, top=dataset.top.map(lambda table: _typed(source, dataset, table, step)))


def _typed(source: Source, dataset: Dataset, table: Table, step: Step) -> Table:
    engine = step.engine
    readings = {
        column: _reading(source, dataset, table, column, wanted, step)
        for name, wanted in source.types.items()
        if (column := table.find(name))
    }
    if not readings:
        return table
    values = (f"{readings[c].sql} AS {c.sql}" if c in readings else c.sql for c in table.columns)
    query = f"SELECT {SYSTEM_COLUMNS}, {listed(values)} FROM {table.relation}"
    costly = any(reading.failed for reading in readings.values())
    typed = replace(
        table,
        relation=engine.table(query) if costly else engine.view(query),
        columns=tuple(replace(c, type=readings[c].type) if c in readings else c for c in table.columns),
    )
    for column, reading in readings.items():
        if reading.failed and _filled(step, typed, column) < _filled(step, table, column):
            suspects = engine.table(f"""
                SELECT _row, {column.sql} FROM {table.relation}
                WHERE _row IN (SELECT _row FROM {typed.relation} WHERE {column.sql} IS NULL) {_not_garbled(step, table)}
            """)
            step.flag(
                dataset,
                typed,
                f"""SELECT _row, {literal(column.name)} AS field, {text_of(column.sql, column.type)} AS value,
                           {reading.cause} AS cause
                    FROM {suspects} WHERE {reading.written}""",
            )
            engine.execute(f"DROP TABLE {suspects}")
    return typed


def _filled(step: Step, table: Table, column: Column) -> int:
    return step.engine.count(table.relation, f"{column.sql} IS NOT NULL")


def _garbled(step: Step, table: Table) -> str:
    return f"{step.run.problems.relation} WHERE step = {step.index} AND garbled AND type = {literal(table.type)}"


def _not_garbled(step: Step, table: Table) -> str:
    return f"AND _row NOT IN (SELECT _row FROM {_garbled(step, table)})"


def _reading(source: Source, dataset: Dataset, table: Table, column: Column, wanted: str, step: Step) -> Reading:
    relation = table.relation
    if has_garbled := step.engine.value(f"SELECT true FROM {_garbled(step, table)} LIMIT 1"):
        # The cells of a garbled row may belong to other columns, so they say nothing about this one's convention.
        relation = f"(FROM {relation} WHERE true {_not_garbled(step, table)})"
    try:
        reading = read_as(step.engine, relation, column.sql, column.type, wanted, source.conventions)
    except TwoReadings as error:
        raise _placed(error, dataset, table, column, step) from None
    if kind := kind_of(column.sql, column.type, wanted):
        step.run.skipping.needs_one_of_each(f"SELECT _row, {kind} AS kind FROM {table.relation}")
    step.run.skipping.assume("A column is spelt in another way.", lambda: reading.whatever_the_name(column.sql))
    return replace(reading, sql=f"TRY({reading.sql})") if has_garbled else reading


def _placed(error: TwoReadings, dataset: Dataset, table: Table, column: Column, step: Step) -> DeltaDeskError:
    origin = dataset.origin
    hidden = with_sensitive(table, step.run.sensitive).column(column.name).sensitive or step.run.frame.unnamed == "all"
    places = []
    for example in error.examples:
        text = text_of(column.sql, column.type)
        number = step.engine.value(f"SELECT min(_line) FROM {table.relation} WHERE {text} = {literal(example)}")
        if origin.numbers:
            number = step.engine.value(f"SELECT number FROM {origin.numbers()} WHERE _line = {number}")
        places.append(f"{origin.unit} {number}" if hidden else f'"{example}" in {origin.unit} {number}')
    return DeltaDeskError(
        f'{origin.name}, column "{column.name}": {error.problem} See {" and ".join(places)}.',
        remedy=error.remedy,
        setting=error.setting,
    )


def read_source(source: Source, step: Step, correct: Corrector = uncorrected, check: Check | None = None) -> Read:
    """`check` sees the records before anything about them is logged."""
    dataset = read_untyped(source, step)
    step.run.ledger.file, step.run.ledger.as_read = dataset.origin.file, dataset.top
    if check:
        check(dataset, step)
    step.receive(dataset)
    step.run.monitor.update(read=step.result.records_in)
    step.run.monitor.turn_to(f"Checking {counted(step.result.records_in, 'record')}")
    if source.attachments and not source.omits_empty_fields:
        dataset.top.column(source.attachments, (*step.path, "attachments"))
    read = (uncorrected if source.kind == "input" else correct)(dataset, step)
    return replace(read, records=step.finish(step.settle(with_declared_types(source, read.records, step))))


def read_untyped(source: Source, step: Step) -> Dataset:
    """The records as the source has them, under the pipeline's names. Errors are flagged but not settled."""
    dataset = source.read(step)
    top = dataset.top.map(lambda table: with_renamed(table, source.renamed))
    if not top.columns and not step.engine.count(top.relation):
        top = _with_key_columns(top, step)
    return replace(dataset, top=top)


def with_renamed(table: Table, renamed: Mapping[str, str]) -> Table:
    """A column takes its field's name unless the source has that name too, in which case both stay."""
    for other_name, name in renamed.items():
        if (found := table.find(other_name)) and not table.find(name):
            columns = (replace(column, name=name) if column is found else column for column in table.columns)
            table = replace(table, columns=tuple(columns))
    return table


def _with_key_columns(table: Table, step: Step) -> Table:
    """An empty JSON array names no fields, yet it means no records and not a missing key."""
    columns = tuple({fold(name): Column(name, step.engine.name("c")) for name in step.run.key}.values())
    nulls = "".join(f", NULL::VARCHAR AS {column.sql}" for column in columns)
    return replace(table, relation=step.engine.view(f"SELECT * {nulls} FROM {table.relation}"), columns=columns)
