"""A plan's changes as pairs of an old and a new value, which the detectors claim cause by cause.

The table of pairs has these columns:

    position, slot      the record's place in the source, and the field
    old, new            the values as text; null if empty
    is_new              the record is new, and its value looks damaged by itself
    x, y                the old and the new value as numbers
    old_day, new_day    as dates, with the day before the month unless the year is first
    old_alt, new_alt    as dates, with day and month the other way round
    claimed             a finding explains it already

Values are read leniently, since a finding only describes them.
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass

from deltadesk.core.cache.encoding import cell_at, split
from deltadesk.core.cache.objects import Field, ObjectState
from deltadesk.core.cache.plan import REAL
from deltadesk.core.engine.cell_sql import cell_text, pointer
from deltadesk.core.engine.engine import Engine
from deltadesk.core.engine.sql import let, listed, literal
from deltadesk.core.errors import counted, cut_short, with_and
from deltadesk.core.results import Finding

# Past these, the detectors see stretches of a field's changes. What they find is then counted in all of them.
_MOST_OF_A_FIELD = 25_000
_MOST_IN_ALL = 300_000
_STRETCH = 200
_LONGEST_QUOTE = 60
_MOST_NAMED = 3

_DATE = r"^(\d{1,4})[-./](\d{1,2})[-./](\d{1,4})(?:[ T]\d\d?:.*)?$"
_NAMED_MONTH = r"^(\d{1,2}[- ][A-Za-z]{3,9}[- ]|[A-Za-z]{3,9} \d{1,2}, )\d{2,4}$"
_NAMED_FORMATS = ["%d-%b-%y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]
_ORNAMENTS = r"[ '’\x{a0}\x{202f}€$£¥%]"

# A number has leapt if it has grown or shrunk by half, or has changed its sign.
LEAPS = "(x <> 0 AND y <> 0 AND y / x NOT BETWEEN 1 / 1.5 AND 1.5)"


@dataclass(frozen=True)
class Found:
    finding: Finding
    positions: str  # a query for its records' positions
    explains: bool = False  # It is a reason for many changes, whatever else the source has.


class Pairs:
    def __init__(self, engine: Engine, changes: str, state: ObjectState, rekeyed: str, damaged: str) -> None:
        """`rekeyed` is a relation (position, before, after), and `damaged` a pattern of values that look damaged."""
        self.engine, self.changes = engine, changes
        self.fields = list(state.fields)  # then those of child records, as `lines.qty`
        self.own_slots = set(range(len(self.fields))) - state.slots(state.key)
        self.key_slots = state.slots(state.key)
        self._all = engine.table(self._query(changes, state, rekeyed, damaged), "pairs")
        self._add_children()
        counts = engine.rows(
            f"SELECT slot, count(*), count_if(NOT is_new), count_if(new IS NULL) FROM {self._all} GROUP BY 1"
        )
        self.changed = {slot: int(changed) for slot, _, changed, _ in counts}
        self.emptied = {slot: int(emptied) for slot, _, _, emptied in counts}
        most = min(_MOST_OF_A_FIELD, _MOST_IN_ALL // max(len(counts), 1))
        self._strides = {slot: -(-count // most) for slot, count, _, _ in counts if count > most}
        seen = "true"
        if self._strides:
            seen = f"position // {_STRETCH} % {self.stride} = 0 OR regexp_matches(new, {literal(damaged)})"
        self.table = engine.table(f"SELECT *, false AS claimed FROM {_read(f'(FROM {self._all} WHERE {seen})')}")

    def copied(self, engine: Engine) -> "Pairs":
        """With claims of its own."""
        other = copy(self)
        other.engine, other.table = engine, engine.table(f"FROM {self.table}")
        return other

    def name(self, slot: int) -> str:
        return self.fields[slot].name

    @property
    def stride(self) -> str:
        """SQL for how many changes of a field there are for each that the detectors see."""
        strides = " ".join(f"WHEN {own} THEN {stride}" for own, stride in {-1: 1, **self._strides}.items())
        return f"CASE slot {strides} ELSE 1 END"

    @property
    def turn(self) -> str:
        """SQL for a pair's position, with the stretches that the detectors do not see taken out."""
        return f"(position // ({_STRETCH} * {self.stride}) * {_STRETCH} + position % {_STRETCH})"

    def is_thinned(self, slot: int) -> bool:
        return slot in self._strides

    def open(self, slots: Sequence[int] | set[int]) -> str:
        """A relation of the pairs in these fields that no finding explains yet."""
        return f"(FROM {self.table} WHERE NOT claimed AND NOT is_new AND slot IN ({listed(map(str, [-1, *slots]))}))"

    def any(self, condition: str) -> bool:
        """It takes far less time than planning a detector's query that could find nothing."""
        return bool(self.engine.rows(f"SELECT 1 FROM {self.table} WHERE NOT claimed AND ({condition}) LIMIT 1"))

    def positions(self, slot: int, condition: str) -> str:
        """A query for all of a field's changes that meet a condition on `old` and `new`, explained or not."""
        return f"SELECT position FROM {self._all} WHERE slot = {slot} AND NOT is_new AND {condition}"

    def values(self, different: Mapping[int, int]) -> str:
        """A relation (slot, value, side) of the old (-1) and new (1) values of fields with so many different ones.

        A value may have gone from one stretch to another, so many changes are thinned by value and not by place.
        """
        thinned = {s: min(self._strides[s], n // 1_000 + 1) for s, n in different.items() if s in self._strides}
        sides = [
            f"""SELECT slot, unnest([lower(old), lower(new)]) AS value, unnest([-1, 1]) AS side
                FROM {self.open(different.keys() - thinned)} WHERE lower(old) IS DISTINCT FROM lower(new)"""
        ]
        sides += [
            f"SELECT slot, {value}, {side} FROM {self._all} WHERE slot = {slot} AND hash({value}) % {stride} = 0"
            for slot, stride in thinned.items()
            for value, side in (("old", -1), ("new", 1))
        ]
        return f"({' UNION ALL '.join(sides)})"

    def count(self, condition: str) -> dict[int, int]:
        """For each field, how many pairs meet the condition. It is an estimate if only stretches were seen."""
        found = self.engine.rows(f"SELECT slot, count(*) FROM {self.table} WHERE {condition} GROUP BY slot")
        return {slot: count * self._strides.get(slot, 1) for slot, count in found}

    def claim(self, slots: Sequence[int], condition: str) -> "Claim":
        """Takes the open pairs of these fields that meet the condition."""
        engine, wanted = self.engine, f"slot IN ({listed(map(str, slots))}) AND coalesce({condition}, false)"
        taken = engine.table(f"SELECT position, slot, old, new FROM {self.table} WHERE NOT claimed AND {wanted}")
        if self._strides.keys() & slots:
            others = f"(SELECT position, slot FROM {self.table} WHERE claimed)"
            unclaimed = f"(FROM {self._all} ANTI JOIN {others} USING (position, slot))"
            taken = engine.table(f"SELECT position, slot, old, new FROM {_read(unclaimed)} WHERE {wanted}")
        engine.execute(f"UPDATE {self.table} SET claimed = true WHERE {wanted}")
        once_each = len(slots) == 1 and slots[0] in self.own_slots
        count = "count(*)" if once_each else "count(DISTINCT position)"
        records, first = engine.row(f"SELECT {count}, min(position) FROM {taken}")
        example = engine.rows(
            f"SELECT old, new FROM {taken} ORDER BY old IS NULL OR new IS NULL, position, slot, old LIMIT 1"
        )
        old, new = (example or [(None, None)])[0]
        fields = [self.fields[slot] for slot in slots]
        hidden = any(field.sensitive for field in fields) or self._is_sensitive_elsewhere(taken)
        return Claim(fields, taken, records, first, old, new, hidden)

    def _is_sensitive_elsewhere(self, taken: str) -> bool:
        """An accident may have put a sensitive field's values into another field."""
        if not (slots := [slot for slot, field in enumerate(self.fields) if field.sensitive]):
            return False
        cells = listed(cell_text(cell_at(split(side), slot)) for slot in slots for side in ("before", "after"))
        some = f"(FROM {taken} ORDER BY position LIMIT 100) JOIN {self.changes} USING (position)"
        return self.engine.count(some, f"list_has_any([{cells}], [old, new])") > 0

    def _query(self, changes: str, state: ObjectState, rekeyed: str, damaged: str) -> str:
        ignored = listed(map(str, [-1, *state.slots(state.ignore)]))
        # A stored record has its text in quotes and its cells between tabs, so the pattern's anchors are widened.
        anywhere = literal(damaged.replace("(?:^)", "").replace("(?:$)", ""))
        records = f"""
            SELECT position, before, after FROM {changes} WHERE operation = 'update' AND {REAL}
            UNION ALL SELECT position, before, after FROM {rekeyed}
            UNION ALL SELECT position, NULL, after FROM {changes} ANTI JOIN {rekeyed} USING (position)
                      WHERE operation = 'insert' AND {REAL} AND regexp_matches(after, {anywhere})"""
        slots = "range(1, greatest(len(b), len(a)) + 1)"
        differing = f"list_filter({slots}, lambda i: coalesce(b[i], '') <> coalesce(a[i], ''))"
        return f"""
            FROM (
                SELECT position, (i - 1)::INTEGER AS slot, {_text("b_cell")} AS old, {_text("a_cell")} AS new, is_new
                FROM (
                    SELECT position, i, b[i] AS b_cell, a[i] AS a_cell, b IS NULL AS is_new
                    FROM (SELECT *, unnest({differing}) AS i
                          FROM (SELECT position, {split("before")} AS b, {split("after")} AS a FROM ({records})))))
            WHERE slot NOT IN ({ignored}) AND (old IS NOT NULL OR new IS NOT NULL)
              AND (NOT is_new OR regexp_matches(new, {literal(damaged)}))"""

    def _add_children(self) -> None:
        """Child records are paired in their order, as long as they are as many as before."""
        for slot, parent in enumerate(self.fields):  # The list grows, so that grandchildren follow.
            if not parent.children:
                continue
            children = self.engine.table(f"""
                SELECT position, unnest(json_extract(old, '$[*]')) AS old, unnest(json_extract(new, '$[*]')) AS new
                FROM {self._all} WHERE slot = {slot} AND CASE WHEN json_valid(old) AND json_valid(new)
                    THEN json_array_length(old) = json_array_length(new) END""")
            for child in parent.children:
                old, new = (
                    f"nullif(json_extract_string({side}, {pointer(child.name)}), '')" for side in ("old", "new")
                )
                self.engine.execute(f"""
                    INSERT INTO {self._all} SELECT position, {len(self.fields)}, old, new, false
                    FROM (SELECT position, {old} AS old, {new} AS new FROM {children}) WHERE old IS DISTINCT FROM new
                    -- Children that only come in another order keep their values.
                    QUALIFY sum(hash(old)) OVER (PARTITION BY position) <> sum(hash(new)) OVER (PARTITION BY position)
                """)
                hidden = parent.sensitive or child.sensitive
                self.fields.append(Field(f"{parent.name}.{child.name}", child.kind, hidden, "", child.children))

    def plain_slots(self) -> Iterator[int]:
        """The changed fields that hold values, and not child records."""
        return (slot for slot in sorted(self.changed) if not self.fields[slot].children)


@dataclass(frozen=True)
class Claim:
    fields: list[Field]
    table: str
    records: int
    first: int  # the position of its first record
    old: str | None
    new: str | None
    hidden: bool  # Its values are sensitive.

    @property
    def name(self) -> str:
        return self.fields[0].name

    @property
    def among(self) -> str:
        return f"in {counted(self.records, 'record')}"

    @property
    def example(self) -> str:
        """The end of a sentence."""
        if not self.old:
            return f"{', such as' if self.records > 1 else ':'} {quoted(self.new)}."
        return f"{'. For example,' if self.records > 1 else ':'} {quoted(self.old)} became {quoted(self.new)}."

    def accident(self, kind: str, said: str, advice: str, *, explains: bool = True) -> Found:
        return self.found(kind, f"{said}.", said + self.example, advice=advice, holds=True, explains=explains)

    def found(
        self,
        kind: str,
        brief: str,
        sentence: str = "",
        *,
        advice: str = "",
        holds: bool = False,
        explains: bool = False,
    ) -> Found:
        """Only `sentence` may quote values."""
        finding = Finding(
            f"{kind}/{self.name}/{self.first}",
            kind,
            self.name,
            self.records,
            brief if self.hidden else sentence or brief,
            holds,
            brief,
            advice if holds else "",
            tuple(field.name for field in self.fields),
        )
        return Found(finding, f"SELECT position FROM {self.table}", explains)


def quoted(value: str | None) -> str:
    if value is None:
        return "nothing"
    text = " ".join(value.splitlines())
    return f'"{cut_short(text, _LONGEST_QUOTE)}"'


def in_words(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED + 1:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED:,} more fields"]
    return with_and(names)


def _text(cell: str) -> str:
    return f"""CASE WHEN {cell} NOT IN ('', '""', '[]') THEN {cell_text(cell)} END"""


def _read(pairs: str) -> str:
    dates = listed(f"{_day(side, 'DM')} AS {side}_day, {_day(side, 'MD')} AS {side}_alt" for side in ("old", "new"))
    parts = listed(
        f"""CASE WHEN {number} IS NULL AND regexp_matches({side}, '{_DATE}')
                 THEN regexp_extract({side}, '{_DATE}', ['a', 'b', 'c']) END AS {side}_parts,
            CASE WHEN {number} IS NULL AND regexp_matches({side}, '{_NAMED_MONTH}')
                 THEN try_strptime({side}, {_NAMED_FORMATS})::DATE END AS {side}_named"""
        for side, number in (("old", "x"), ("new", "y"))
    )
    return f"""(
        SELECT position, slot, old, new, is_new, x, y, {dates}
        FROM (SELECT *, {parts} FROM (SELECT *, {_number("old")} AS x, {_number("new")} AS y FROM {pairs})))"""


def _number(text: str) -> str:
    bare = rf"regexp_replace(regexp_replace({text}, {literal(_ORNAMENTS)}, '', 'g'), '^\((.*)\)$|^(.*)-$', '-\1\2')"
    english = r"regexp_full_match(bare, '-?([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d+)?')"
    continental = r"regexp_full_match(bare, '-?(\d{1,3}(\.\d{3})+|\d+)(,\d+)?([eE]\+\d+)?')"
    written = f"""CASE WHEN {english} THEN replace(bare, ',', '')
                       WHEN {continental} THEN replace(replace(bare, '.', ''), ',', '.') END"""
    spelt = let("n", f"try_cast({let('bare', bare, written)} AS DOUBLE)", "if(abs(n) < 1e100, n, NULL)")
    return rf"""CASE WHEN abs(try_cast({text} AS DOUBLE)) < 1e-100 THEN 0
                     WHEN abs(try_cast({text} AS DOUBLE)) < 1e100 THEN try_cast({text} AS DOUBLE)
                     WHEN strlen({text}) < 40 AND NOT regexp_matches({text}, '[A-DF-Za-z/:]|\d-\d') THEN {spelt} END"""


def _day(side: str, order: str) -> str:
    a, b, c = (f"{side}_parts.{part}" for part in "abc")
    year = f"if(length({c}) = 2, '20' || {c}, {c})"
    year_first, year_last = ([a, b, c], [year, b, a]) if order == "DM" else ([a, c, b], [year, a, b])
    text = f"""CASE WHEN length({a}) = 4 THEN concat_ws('-', {listed(year_first)})
                    WHEN length({c}) IN (2, 4) THEN concat_ws('-', {listed(year_last)}) END"""
    return f"coalesce(try_cast({text} AS DATE), {side}_named)"
