"""An erased record that the source still has is dropped as soon as its key is known, so nothing logs or rejects it."""

import copy
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa

from deltadesk.core.cache import erased
from deltadesk.core.cache.keys import in_key_order, key_of
from deltadesk.core.cache.lookalikes import key_as_seen
from deltadesk.core.cache.objects import CacheObject
from deltadesk.core.config.names import fold
from deltadesk.core.engine.dataset import Column, Dataset, Table
from deltadesk.core.engine.engine import FIELD_SEPARATOR, Engine
from deltadesk.core.engine.sql import listed, literal
from deltadesk.core.steps.step import Step
from deltadesk.core.store import records


def fields_text(key: Sequence[str]) -> str:
    """Each digest is kept with its key's fields, so that it outlasts a change of key."""
    return json.dumps(in_key_order([fold(name) for name in key]))


def entries(key: str, fields: Sequence[str], salt: str, keyless: Sequence[Mapping[str, str | None]] = ()) -> str:
    """A query (fields, digest) for what keeps a record out. `keyless` are its source rows whose key was unreadable."""
    names, exact = literal(fields_text(fields)), _digest(literal(key), salt)
    found = [f"SELECT {names} AS fields, unnest([{exact}, {_digest_as_number(literal(key), salt)}]) AS digest"]
    for row in keyless:
        cells = [Column(name, "NULL::VARCHAR" if text is None else literal(text)) for name, text in row.items()]
        found.append(f"SELECT {exact} || {literal(fields_text([*row]))}, {_digest(key_of(cells), salt)}")
    return " UNION ALL ".join(found)


def is_entry_of(key: str, fields: Sequence[str], salt: str) -> str:
    """SQL over the entries."""
    return f"(fields, digest) IN ({entries(key, fields, salt)}) OR prefix(fields, {_digest(literal(key), salt)})"


def _digest(key: str, salt: str) -> str:
    return erased.key_digest(_as_seen(key), salt)


def _digest_as_number(key: str, salt: str) -> str:
    """A spreadsheet takes 007 and +7 for 7, and may write that as 7.0."""
    unquoted = rf"""regexp_replace({_as_seen(key)}, '(^|,)"\+?([0-9]+)(\.0+)?"', '\1\2', 'g')"""
    return erased.key_digest(rf"'~' || regexp_replace({unquoted}, '(^|,)0+([0-9])', '\1\2', 'g')", salt)


def _as_seen(key: str) -> str:
    """SQL. A key that only looks the same is the same record's."""
    is_plain = rf"strlen({key}) = length({key}) AND NOT contains({key}, '\')"
    # Without its marks a part may be a whole number, so neither form keeps a number's letter or quotes.
    seen = rf"""regexp_replace({key_as_seen(key)}, '(^|,)"([0-9]{{1,26}})"', '\1\2', 'g')"""
    plain = rf"regexp_replace({key}, '(^|,)[A-Z]([0-9]+)', '\1\2', 'g')"
    return f"if({is_plain}, {plain}, {seen})"


class KeepOut:
    def __init__(self, engine: Engine, connection: sa.Connection, cached: CacheObject) -> None:
        self._engine, self._cached, self._keys = engine, cached, erased.erased_keys(engine, connection, cached.id)
        self._met: set[tuple[str, str]] = set()  # of each record that was dropped: its key's digest, also as a number
        self._checked: set[tuple[tuple[str, str], ...]] = set()
        self._fields: list[str] = []
        self._keyless: list[str] = []
        self._names: Mapping[str, str] | None = None
        if self._keys != erased.NO_KEYS:
            self._salt = erased.salt_of(connection)
            for fields in engine.column(f"SELECT DISTINCT fields FROM {self._keys} ORDER BY fields"):
                (self._fields if fields.startswith("[") else self._keyless).append(fields)

    @property
    def count(self) -> int:
        return len(self._met)

    def anew(self) -> "KeepOut":
        """For a second pass over the same records."""
        other = copy.copy(self)
        other._checked = set()
        return other

    def of_children(self, names: Mapping[str, str]) -> "KeepOut":
        """For the rows of a second table. `names` has its field for each folded field of their parent."""
        other = self.anew()
        other._names, other._met, other._keyless = names, set(), []
        return other

    @property
    def keys(self) -> list[list[str]]:
        """The folded fields of each key by which records are kept out."""
        return [json.loads(fields) for fields in self._fields]

    def own(self, name: str) -> str:
        """What these rows call a field of the key, if they have it."""
        return name if self._names is None else fold(self._names.get(name, ""))

    def sift(self, dataset: Dataset, step: Step, may_change: Callable[[str], bool] = lambda name: False) -> Dataset:
        """`may_change` says whether a later step can set the field with this folded name."""
        for names in self.keys:
            key = self._key_in(dataset.top, names)
            state = tuple((column.sql, column.type) for column in key)
            if not key or state in self._checked or any(may_change(self.own(name)) for name in names):
                continue
            self._checked.add(state)
            if roots := self.roots_in(dataset.top, names, step):
                dataset = step.keep_out(dataset, roots)
        return dataset

    def roots_in(self, table: Table, key: Sequence[str], step: Step) -> str | None:
        """A table (_root) of the erased records, unless there is none. A garbled row's key may be another's."""
        if not (columns := self._key_in(table, key)):
            return None
        engine, wanted = self._engine, self._digests(fields_text(key))
        digests = f"{_digest('key', self._salt)} AS exact, {_digest_as_number('key', self._salt)} AS loose"
        found = engine.table(f"""
            FROM (SELECT _root, key, {digests}
                  FROM (SELECT _root, {key_of(columns)} AS key FROM {table.relation}))
            WHERE (exact IN {wanted} OR loose IN {wanted}) AND _root NOT IN ({step.garbled})
        """)
        rows = engine.rows(f"SELECT DISTINCT key, exact, loose, exact IN {wanted} FROM {found}")
        self._met.update((exact, loose) for _, exact, loose, is_exact in rows if is_exact)
        # The same number in another spelling is someone else if the cache has it, or the source has both.
        taken = {loose for _, loose in self._met}
        alike = {key: (exact, loose) for key, exact, loose, _ in rows if loose not in taken}
        if alike and fields_text(key) == fields_text(self._cached.state.key):
            with step.run.environment.store.reading() as connection:
                lines = records.lines_of(connection, self._cached.id, [*alike]).split("\n")
            self._met.update(alike[one] for one in alike.keys() - {line.split(FIELD_SEPARATOR)[0] for line in lines})
        met = listed(literal(exact) for exact, _ in self._met) or "NULL"
        roots = engine.table(f"SELECT _root FROM {found} WHERE exact IN ({met})")
        return roots if engine.count(roots) else None

    def keyless_in(self, table: Table) -> str | None:
        """A query (_row) for the source's rows that were an erased record's when they had no key, if there were any."""
        found = []
        for fields in self._keyless:
            names = json.loads(fields[erased.KEY_DIGEST_LENGTH :])
            cells = [replace(table.find(name) or Column(name, "NULL::VARCHAR"), name=name) for name in names]
            rows = f"(SELECT _row, {key_of(cells)} AS key FROM {table.relation})"
            found.append(f"SELECT _row FROM {rows} WHERE {_digest('key', self._salt)} IN {self._digests(fields)}")
        return " UNION ".join(found) or None

    def rows_in(self, table: Table) -> str:
        """A query (_row) for the rows of `table` that have an erased key."""
        found = (
            f"""SELECT _row FROM (SELECT _row, {key_of(key)} AS key FROM {table.relation})
                WHERE {_digest("key", self._salt)} IN {self._digests(fields_text(names))}"""
            for names in self.keys
            if (key := self._key_in(table, names))
        )
        return " UNION ALL ".join(["SELECT NULL::BIGINT AS _row WHERE false", *found])

    def _key_in(self, table: Table, names: Sequence[str]) -> list[Column]:
        found = [replace(column, name=name) for name in names if (column := table.find(self.own(name)))]
        return found if len(found) == len(names) else []

    def _digests(self, fields: str) -> str:
        return f"(SELECT digest FROM {self._keys} WHERE fields = {literal(fields)})"
