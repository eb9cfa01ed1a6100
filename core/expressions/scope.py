"""All that an expression can see beside its record: lookups, parameters and conventions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from deltadesk.core.engine.dataset import Column, Origin, Table
from deltadesk.core.engine.engine import Engine
from deltadesk.core.engine.spellings.terms import Conventions
from deltadesk.core.engine.sql import identifier, listed


@dataclass(frozen=True)
class Lookup:
    alias: str
    table: Table
    position: int  # its place in the run's results
    sparse: bool  # its source leaves out fields without values
    conventions: Conventions  # of its own source
    origin: Origin = field(default_factory=lambda: Origin("the lookup"))
    # From some of its fields to a relation (key) of the records that its pipeline rejected. A key is null if unknown.
    rejected_keys: Callable[[Sequence[Column]], str] = lambda columns: "(SELECT NULL::VARCHAR AS key WHERE false)"
    identity: Callable[[], object] = object  # gives the same in two runs only if the records are the same
    may_be_erased: bool = False  # Any of its rows may belong to an erased record.


def one_match(engine: Engine, lookup: Lookup, keys: Sequence[str], *, last: bool) -> str:
    """A query with the first or last record for each value of `keys`, which it gives as key_0, key_1 and so on."""
    keyed = _keyed(lookup, keys)
    names = _key_names(keys)
    # If two different keys share a hash, the slower query is used, which is still right.
    if engine.value(f"SELECT count(*) = count(DISTINCT hash({names})) FROM ({keyed})"):
        return keyed
    chosen = engine.table(f"SELECT {'max' if last else 'min'}(_row) AS _row FROM ({keyed}) GROUP BY {names}")
    return f"FROM ({keyed}) SEMI JOIN {chosen} USING (_row)"


def all_matches(lookup: Lookup, keys: Sequence[str]) -> str:
    """A query with the list `records`, in the source's order, for each value of `keys`."""
    record = listed(f"{identifier(column.name)} := {column.sql}" for column in lookup.table.columns)
    names = _key_names(keys)
    return f"""SELECT {names}, list(struct_pack({record}) ORDER BY _row) AS records
               FROM ({_keyed(lookup, keys)}) GROUP BY {names}"""


def _keyed(lookup: Lookup, keys: Sequence[str]) -> str:
    named = listed(f"{key} AS key_{number}" for number, key in enumerate(keys))
    filled = " AND ".join(f"key_{number} IS NOT NULL" for number in range(len(keys)))
    return f"FROM (SELECT *, {named} FROM {lookup.table.relation}) WHERE {filled}"


def _key_names(keys: Sequence[str]) -> str:
    return listed(f"key_{number}" for number in range(len(keys)))


@dataclass(frozen=True)
class Scope:
    lookups: Mapping[str, Lookup] = field(default_factory=dict)  # by folded alias
    numbers: frozenset[str] = frozenset()  # the parameters that the pipeline declares as numbers
    conventions: Conventions = field(default_factory=Conventions)
    # By `Column.sql`, for text fields that a step took from a lookup, whose source may spell them differently.
    borrowed: dict[str, Conventions] = field(default_factory=dict)
    sparse: bool = False  # the source leaves out fields without values, so an unknown one may just be empty
