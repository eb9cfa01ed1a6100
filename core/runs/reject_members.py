"""Which of the source's records a run rejected, and whether that is just what an earlier run found."""

import hashlib
from dataclasses import dataclass, replace

from deltadesk.core.audit.context import RunContext
from deltadesk.core.audit.problems import placing, record_name
from deltadesk.core.engine.sql import listed
from deltadesk.core.runs.reject_masks import Masks
from deltadesk.core.runs.source_rows import SourceRows

_OF_AN_ERROR = "rowid, step, type, _root, _line, place, record, field, value, cause, garbled, whole_value"


@dataclass(frozen=True)
class Members:
    rows: SourceRows
    links: str  # a table (step_index, _root, source_root): which of the source's records went into each reject
    identified: str  # a table (source_root, handle, row_hash, key_name) of those records
    keys: str  # the table that `rejected_keys` gives
    masks: Masks


def members_of(run: RunContext, rows: SourceRows, keys: str) -> Members:
    links = _links(run, rows)
    identified = _identified(run, rows, links)
    return Members(rows, links, identified, keys, Masks.of(run, rows, identified))


def digest_of(run: RunContext, members: Members) -> str:
    """Of all that goes into the inbox's rows, but for attachments. Another DuckDB may well give another digest."""
    rows, (place, numbers) = members.rows, placing(members.rows.dataset.origin)
    hashed = [("*COLUMNS(*)", table) for table in (members.links, members.identified, members.keys)]
    hashed.append((_OF_AN_ERROR, f"{run.problems.relation} WHERE level = 'error'"))
    facts: list[object] = [sorted(run.parameters.items()), rows.key, sorted(rows.ignored), members.masks]
    facts += (run.steps[batch.step].name for batch in run.rejected)
    for table in rows.dataset.top.walk():
        values = listed(["_root", "_row", place, *(column.sql for column in table.columns)])
        hashed.append((values, f"{table.relation} {numbers} SEMI JOIN {members.identified} ON _root = source_root"))
        facts.append((table.type, [(column.name, column.type) for column in table.columns]))
    facts += (run.engine.value(f"SELECT sum(hash({values})) FROM {relation}") for values, relation in hashed)
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def _links(run: RunContext, rows: SourceRows) -> str:
    rejected = " UNION ALL ".join(
        f"SELECT {batch.step} AS step_index, _root, _line FROM {table.relation}"
        for batch in run.rejected
        for table in batch.records.top.walk()
    )
    read = " UNION ALL ".join(f"SELECT _root AS source_root, _line FROM {t.relation}" for t in rows.dataset.top.walk())
    return run.engine.table(
        f"SELECT DISTINCT step_index, _root, source_root FROM ({rejected}) LEFT JOIN ({read}) USING (_line)"
    )


def _identified(run: RunContext, rows: SourceRows, links: str) -> str:
    """A key that others share is no handle."""
    engine, top = run.engine, rows.dataset.top
    key = [replace(column, sensitive=column.name in rows.sensitive) for column in map(top.column, rows.key)]
    own = engine.table(f"""
        SELECT _root AS source_root, {rows.handle} AS handle, NULL::VARCHAR AS row_hash, {record_name(key)} AS key_name
        FROM {top.relation} WHERE _root IN (SELECT source_root FROM {links})
    """)
    engine.execute(f"""
        UPDATE {own} SET handle = NULL WHERE handle IN (
            SELECT handle FROM (SELECT {rows.handle} AS handle FROM {top.relation}) SEMI JOIN {own} USING (handle)
            GROUP BY handle HAVING count(*) > 1)
    """)
    if engine.count(own, "handle IS NULL"):
        engine.execute(f"""
            UPDATE {own} SET row_hash = {rows.row_hash} FROM {top.relation} WHERE _root = source_root AND handle IS NULL
        """)
    return own
