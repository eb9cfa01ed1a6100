"""Every error and warning of a run, as one DuckDB table. Only its `whole_value` is neither masked nor shortened.

`type`, `_row` and `_root` name the record as its step saw it. `holder_type` and `holders` name the rows that it has
become since. Each regrouping numbers the rows anew, so `era` says which numbering that is: 0 is the latest.
"""

from collections.abc import Sequence

from deltadesk.core.engine import cells
from deltadesk.core.engine.cell_sql import cell_text, text_of
from deltadesk.core.engine.dataset import Column, Origin, Table
from deltadesk.core.engine.engine import FIELD_SEPARATOR, Engine
from deltadesk.core.engine.sql import listed, literal, shortened
from deltadesk.core.results import Cause

MASK = "••••"
_LONGEST_VALUE = 200
_MOST_CAUSES = 50


def errors_of(step: int) -> str:
    return f"step = {step} AND level = 'error'"


class Problems:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.relation = engine.name("problems")
        # For the relations that outputs get with numbers of their own: a relation (_row, was) of the accepted rows.
        self.renumbered: dict[str, str] = {}
        engine.execute(f"""
            CREATE TABLE {self.relation} (
                step INTEGER, level VARCHAR, type VARCHAR, _row BIGINT, _root BIGINT, _line BIGINT,
                place VARCHAR, record VARCHAR, field VARCHAR, value VARCHAR, cause VARCHAR, message VARCHAR,
                garbled BOOLEAN, whole_value VARCHAR, note VARCHAR,
                era INTEGER, holder_type VARCHAR, holders BIGINT[])
        """)

    def add(
        self,
        found: str,
        *,
        step: int,
        step_name: str,
        level: str,
        table: Table,
        origin: Origin,
        log_keys: Sequence[Column],
        garbled: bool,
        hidden: bool = False,
        worded: bool = False,
    ) -> None:
        """`found` is a relation (_row, field, value, cause) about rows of `table`. See `Step.flag`."""
        place, numbers = placing(origin)
        masked = [literal(column.name) for column in table.columns if column.sensitive]
        value = shortened("found.value::VARCHAR", _LONGEST_VALUE)
        if hidden:
            value = f"if(found.value IS NOT NULL, '{MASK}', NULL)"
        elif any(column.sensitive for part in table.walk() for column in part.columns):
            # Without a field, the value may be a whole row.
            masked += (literal(child.field) for child in table.children)
            exposed = f"found.field IS NULL OR found.field IN ({listed(masked)})"
            value = f"if(found.value IS NOT NULL AND ({exposed}), '{MASK}', {value})"
        was = self.renumbered.get(table.relation)
        detail = """' (' || field || coalesce(' is "' || value || '"', ' is empty') || ')'"""
        note = "cause" if worded else f"concat(rtrim(cause, '.'), {detail})"
        self._engine.execute(f"""
            INSERT INTO {self.relation}
            SELECT {step}, '{level}', {literal(table.type)}, _row, _root, _line, place, record, field, value, cause,
                   concat({literal(f"{step_name}: ")}, place, ' (' || record || ')', ': ', rtrim(cause, '.'), '.',
                          CASE WHEN field IS NULL THEN ' Found "' || value || '".'
                               WHEN value IS NULL THEN ' ' || field || ' is empty.'
                               ELSE ' ' || field || ' is "' || value || '".' END),
                   {garbled}, whole_value, {note}, 0, {literal(table.type)}, [holder]
            FROM (
                SELECT _row, _root, _line, found.field::VARCHAR AS field, {value} AS value, found.cause,
                       found.value::VARCHAR AS whole_value, {"was" if was else "_row"} AS holder,
                       {place} AS place, {record_name(() if garbled else log_keys)} AS record
                FROM {found} found JOIN {table.relation} USING (_row) {numbers}
                {f"LEFT JOIN {was} USING (_row)" if was else ""}
                ORDER BY _row, found.rowid)
        """)

    def add_named(self, refused: Sequence[tuple[str, str]], *, step: int, step_name: str, type_name: str) -> None:
        """Errors, each a record's name and a cause. Their `_row` is negative, as they are in no dataset."""
        lines = (f"{cells.encode(name)}{FIELD_SEPARATOR}{cells.encode(cause)}\n" for name, cause in refused)
        found = self._engine.load_lines(lines, {"name_cell": "VARCHAR", "cause_cell": "VARCHAR"})
        self._engine.execute(f"""
            INSERT INTO {self.relation} (step, level, type, _row, record, cause, message, garbled)
            SELECT {step}, 'error', {literal(type_name)}, -1 - rowid - {self._engine.count(self.relation)},
                   {cell_text("name_cell")} AS record, {cell_text("cause_cell")} AS cause,
                   concat({literal(f"{step_name}: ")}, record, ': ', rtrim(cause, '.'), '.'), false
            FROM {found}
        """)

    def add_general(self, cause: str, *, step: int, step_name: str, level: str) -> None:
        """A problem that is about no one record."""
        self._engine.execute(f"""
            INSERT INTO {self.relation} (step, level, cause, message, garbled)
            VALUES ({step}, '{level}', {literal(cause)}, {literal(f"{step_name}: {cause}")}, false)
        """)

    def withdraw(self, step: int, type_name: str, field: str, rows: str) -> int:
        """Delete a step's errors about a field in `rows`, a relation (_row). Returns how many there were."""
        return int(
            self._engine.value(f"""
                DELETE FROM {self.relation} WHERE {errors_of(step)} AND NOT garbled AND type = {literal(type_name)}
                AND field = {literal(field)} AND _row IN (SELECT _row FROM {rows})
            """)
        )

    def forget(self, step: int, table: Table, rows: str) -> int:
        """Delete a step's problems with `rows`, a query (_row), and their descendants. Returns how many there were."""
        own = f"step = {step} AND type = {literal(table.type)} AND _row IN ({rows})"
        below = ((child, f"SELECT _row FROM {child.relation} WHERE _parent IN ({rows})") for child in table.children)
        count = int(self._engine.value(f"DELETE FROM {self.relation} WHERE {own}"))
        return count + sum(self.forget(step, *one) for one in below)

    def roots(self, step: int) -> str:
        """A query for the top-level records with an error in this step."""
        return f"SELECT _root FROM {self.relation} WHERE {errors_of(step)} AND _root IS NOT NULL"

    def to_log(self, step: int, *, after: int, warnings: bool) -> str:
        """A query for a step's problems, each with its `position`, but for the first `after`."""
        own = f"SELECT rowid AS position, * FROM {self.relation} WHERE step = {step} ORDER BY position"
        return f"FROM ({own} OFFSET {after}) WHERE level = 'error' OR {warnings}"

    def records_with(self, condition: str) -> list[tuple[str, str, int]]:
        """For each transaction type and level, how many records have such a problem."""
        return self._engine.rows(f"""
            SELECT type, level, count(DISTINCT _row) FROM {self.relation}
            WHERE {condition} AND type IS NOT NULL GROUP BY ALL
        """)

    def parents_with_errors(self, step: int, top: Table) -> list[tuple[str, int]]:
        """For each transaction type that has children, how many records have an error, or a descendant with one."""

        def rows(table: Table) -> str:
            own = f"SELECT _row FROM {self.relation} WHERE {errors_of(step)} AND type = {literal(table.type)}"
            below = (f"SELECT _parent FROM {c.relation} WHERE _row IN ({rows(c)})" for c in table.children)
            return " UNION ALL ".join([own, *below])

        parents = (table for table in top.walk() if table.children)
        return [(t.type, self._engine.value(f"SELECT count(DISTINCT _row) FROM ({rows(t)})")) for t in parents]

    def causes(self, step: int) -> tuple[Cause, ...]:
        causes = self._engine.rows(f"""
            SELECT level, cause, count(DISTINCT _row) AS records, arg_min(message, rowid) FROM {self.relation}
            WHERE step = {step} GROUP BY level, cause ORDER BY level, records DESC, cause LIMIT {_MOST_CAUSES}
        """)
        return tuple(Cause(*cause) for cause in causes)

    def first_error(self, step: int) -> tuple[str, int]:
        """Its message, and how many records have errors."""
        return self._engine.row(f"""
            SELECT arg_min(message, (_line, rowid)), count(DISTINCT (type, _row))
            FROM {self.relation} WHERE {errors_of(step)}
        """)

    def follow(self, moves: str, step: int) -> None:
        """Rows were regrouped. `moves` is a query (type, _row, new_type, new_row) for every row that goes on."""
        if not self._engine.count(self.relation, "era = 0"):
            return
        self._engine.execute(f"""
            CREATE OR REPLACE TABLE {self.relation} AS
            WITH numbered AS (SELECT rowid AS position, * FROM {self.relation})
            SELECT * EXCLUDE (position, new_type, new_rows) REPLACE (
                if(era = 0 AND new_type IS NULL, {step + 1}, era) AS era,
                coalesce(new_type, holder_type) AS holder_type, coalesce(new_rows, holders) AS holders)
            FROM numbered LEFT JOIN (
                SELECT position, min(new_type) AS new_type, list(DISTINCT new_row) AS new_rows
                FROM (SELECT position, holder_type AS type, unnest(holders) AS _row FROM numbered WHERE era = 0)
                JOIN ({moves}) USING (type, _row) GROUP BY position
            ) USING (position)
            ORDER BY position
        """)

    def doubt_keys(self, condition: str) -> None:
        """The records with such an error may be any record, so the guard holds deletes."""
        self._engine.execute(f"UPDATE {self.relation} SET garbled = true WHERE level = 'error' AND ({condition})")


def placing(origin: Origin) -> tuple[str, str]:
    """SQL for a row's place, such as `data.csv, line 3`, and the join that it needs."""
    join = f"LEFT JOIN {origin.numbers()} numbers USING (_line)" if origin.numbers else ""
    number = "numbers.number" if join else "_line"
    return f"concat({literal(origin.name)}, {literal(f', {origin.unit} ')} || {number})", join


def record_name(log_keys: Sequence[Column]) -> str:
    """SQL for a row's name, such as `id 42`."""
    parts = [
        f"{literal(column.name + ' ')} || "
        + (f"'{MASK}'" if column.sensitive else shortened(text_of(column.sql, column.type), _LONGEST_VALUE))
        for column in log_keys
    ]
    return f"nullif(concat_ws(', ', {listed(parts)}), '')" if parts else "NULL::VARCHAR"
