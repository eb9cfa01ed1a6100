"""Which column of the one table is which of the other, and which of them identify a record."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal

from deltadesk.core.compare.sides import Side, text
from deltadesk.core.config.names import did_you_mean, fold
from deltadesk.core.engine.dataset import Column, names_listed
from deltadesk.core.engine.engine import Engine
from deltadesk.core.engine.sql import let, listed
from deltadesk.core.errors import SettingError
from deltadesk.core.sources.suggestions import holds_labels, key_candidates

SAMPLE_ROWS = 1_000
_MOST_ROWS_READ_LOOSELY = 50_000
_LEAST_OVERLAP = 0.3  # of two columns' values, wherever they stand
_LEAST_AGREEMENT = 0.5  # of two columns' values, record by record
_LEAST_KINDS = 0.1  # So many different values do not agree by chance, even if most others differ.
_LEAST_VARIETY_OF_AN_ID = 0.6
_MOST_COLUMNS_FOR_A_KEY = 40
_MOST_KEYS_TRIED = 8


@dataclass(frozen=True)
class Options:
    """What the steward has said. The rest is found from the tables."""

    key: tuple[str, ...] = ()  # by either table's names, as is `ignore`
    match: Mapping[str, str] = field(default_factory=dict)  # from the left table's names to the right's
    ignore: tuple[str, ...] = ()
    ignore_case: bool = False
    ignore_spaces: bool = False
    tolerance: Decimal = Decimal(0)  # Numbers that are at most this far apart agree.
    ignore_zeros: bool = False  # in front of a code of digits


@dataclass(frozen=True)
class Pair:
    left: Column
    right: Column
    by: str  # name, values or choice

    @property
    def sides(self) -> tuple[Column, Column]:
        return self.left, self.right


@dataclass(frozen=True)
class Matching:
    pairs: tuple[Pair, ...]  # in the left table's order
    key: tuple[Pair, ...]  # none if none was found
    ignored: frozenset[Column]

    @property
    def compared(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair not in self.key and self.ignored.isdisjoint(pair.sides)]


def match_columns(engine: Engine, left: Side, right: Side, options: Options, *, thorough: bool = False) -> Matching:
    """Unless `thorough`, the key is chosen by the first rows."""
    pairs = [Pair(_column(one, left), _column(other, right), "choice") for one, other in options.match.items()]
    if len(set(chosen := [column for pair in pairs for column in pair.sides])) < len(chosen):
        raise SettingError("One column cannot be matched with two others.")
    for spelling in (fold, _bare):
        pairs += _by_name(*_unmatched(left, right, pairs), spelling)
    # A name that both tables have does not mean the column that the steward has matched with another.
    named = (_named(name, left, right) for name in options.ignore)
    ignored = frozenset(column for found in named for column in set(found).difference(chosen) or found)
    likely = _by_overlap(engine, left, right, *_unmatched(left, right, pairs))
    if options.key:
        key = [*dict.fromkeys(_key_part(name, left, right, pairs + likely) for name in options.key)]
    else:
        usable = [pair for pair in pairs + likely if ignored.isdisjoint(pair.sides)]
        key = _found_key(engine, left, right, _in_order(usable, left), thorough)
    pairs += [pair for pair in likely if pair in key]
    pairs += _by_agreement(engine, left, right, key, *_unmatched(left, right, pairs)) if key else likely
    return Matching(tuple(_in_order(pairs, left)), tuple(key), ignored)


def _column(name: str, side: Side) -> Column:
    if found := side.table.find(name):
        return found
    columns = side.table.columns
    remedy = did_you_mean(name, (column.name for column in columns)) or f"It has: {names_listed(columns)}."
    raise SettingError(f'{side.name} has no column "{name}".', remedy=remedy)


def _named(name: str, left: Side, right: Side) -> list[Column]:
    if found := [column for side in (left, right) if (column := side.table.find(name))]:
        return found
    columns = left.table.columns + right.table.columns
    remedy = did_you_mean(name, (column.name for column in columns))
    raise SettingError(
        f'Neither table has a column "{name}".',
        remedy=remedy or f"{left.name} has: {names_listed(left.table.columns)}.",
    )


def _key_part(name: str, left: Side, right: Side, pairs: Sequence[Pair]) -> Pair:
    found = (pair for column in _named(name, left, right) for pair in pairs if column in pair.sides)
    if pair := next(found, None):
        return pair
    other = right if left.table.find(name) else left
    raise SettingError(
        f'No column of {other.name} has the name or the values of the key "{name}".',
        remedy="Say which column it matches.",
    )


def _in_order(pairs: Sequence[Pair], left: Side) -> list[Pair]:
    places = {column: place for place, column in enumerate(left.table.columns)}
    return sorted(pairs, key=lambda pair: places[pair.left])


def _unmatched(left: Side, right: Side, pairs: Sequence[Pair]) -> tuple[list[Column], list[Column]]:
    taken = {column for pair in pairs for column in pair.sides}
    lefts, rights = ([column for column in side.table.columns if column not in taken] for side in (left, right))
    return lefts, rights


def _bare(name: str) -> str:
    return re.sub(r"[\s_.-]", "", fold(name))


def _by_name(lefts: Sequence[Column], rights: Sequence[Column], spelling: Callable[[str], str]) -> list[Pair]:
    free = {spelling(column.name): column for column in reversed(rights)}
    return [Pair(one, other, "name") for one in lefts if (other := free.pop(spelling(one.name), None))]


def _loose(value: str, rows: int) -> str:
    """SQL for a value without what its spelling may change. It only tells which columns belong together."""
    if rows > _MOST_ROWS_READ_LOOSELY:
        return f"nullif(ltrim(lower({value}), '0 '), '')"
    day = r"array_to_string(list_sort(regexp_extract_all(v[:10], '0*(\d+)', 1)), '-')"
    without_zeros = r"regexp_replace(v, '[.,]00?$|([.,]\d)0$', '\1')"
    rest = rf"ltrim(regexp_replace(lower({without_zeros}), '[^\pL\pN]', '', 'g'), '0')"
    is_day = r"regexp_matches(v, '^(\d{4}[-./]\d\d?[-./]\d\d?|\d\d?[-./]\d\d?[-./]\d{4})')"
    return let("v", value, f"CASE WHEN {is_day} THEN {day} ELSE {rest} END")


def _values(relation: str, columns: Sequence[Column], rows: int, carried: str = "0") -> str:
    """A relation (record, place, value) with a row for each cell."""
    return f"""(SELECT record, place, {_loose("written", rows)} AS value FROM (
                    SELECT {carried} AS record, unnest(range({len(columns)})) AS place,
                           unnest([{listed(map(text, columns))}]) AS written FROM {relation}))"""


def _first(side: Side) -> str:
    return f"(FROM {side.table.relation} LIMIT {SAMPLE_ROWS})"


def _by_overlap(engine: Engine, left: Side, right: Side, lefts: list[Column], rights: list[Column]) -> list[Pair]:
    """Columns that hold the same values, and are about as varied. That finds the key, and guesses at the rest."""
    if not lefts or not rights:
        return []
    rows = max(left.records, right.records)
    (small, few), (large, many) = sorted(((left, lefts), (right, rights)), key=lambda each: each[0].records)
    sample = engine.table(f"SELECT DISTINCT place, value FROM {_values(_first(small), few, rows)}")
    variety = "SELECT place, count(DISTINCT value) AS kinds, kinds / count(*) AS variety FROM {} GROUP BY place"
    found = engine.rows(f"""
        SELECT own, other, shared / a.kinds * least(a.variety, b.variety) / greatest(a.variety, b.variety)
        FROM (SELECT sample.place AS own, whole.place AS other, count(DISTINCT value) AS shared
              FROM {_values(large.table.relation, many, rows)} whole JOIN {sample} sample USING (value) GROUP BY ALL)
        JOIN ({variety.format(_values(_first(small), few, rows))}) a ON a.place = own
        JOIN ({variety.format(_values(_first(large), many, rows))}) b ON b.place = other
        WHERE shared >= {_LEAST_OVERLAP} * a.kinds
    """)
    return _best(found if small is left else [(other, own, score) for own, other, score in found], lefts, rights)


def _by_agreement(
    engine: Engine, left: Side, right: Side, key: Sequence[Pair], lefts: list[Column], rights: list[Column]
) -> list[Pair]:
    """Columns that mostly have the same value in the same record."""
    if not lefts or not rights:
        return []
    one, other = _loose_keys(left, right, key)
    both = engine.table(f"""
        SELECT row_number() OVER () AS number, {listed(column.sql for column in lefts + rights)} FROM (
            FROM (SELECT {one} AS key, * FROM {left.table.relation})
            JOIN (SELECT {other} AS key, * FROM {right.table.relation}) USING (key) LIMIT {SAMPLE_ROWS})
    """)
    a, b = (
        engine.table(f"FROM {_values(both, side, 0, 'number')} WHERE value IS NOT NULL") for side in (lefts, rights)
    )
    filled = "SELECT place, count(*) AS filled FROM {} GROUP BY place"
    found = engine.rows(f"""
        SELECT own, other, agreeing / greatest(x.filled, y.filled) AS share
        FROM (SELECT a.place AS own, b.place AS other, count(*) AS agreeing, count(DISTINCT value) AS kinds
              FROM {a} a JOIN {b} b USING (record, value) GROUP BY ALL)
        JOIN ({filled.format(a)}) x ON x.place = own JOIN ({filled.format(b)}) y ON y.place = other
        WHERE share >= {_LEAST_AGREEMENT} OR kinds >= greatest(5, {_LEAST_KINDS} * greatest(x.filled, y.filled))
    """)
    return _best(found, lefts, rights)


def _best(scores: Sequence[tuple[int, int, float]], lefts: list[Column], rights: list[Column]) -> list[Pair]:
    pairs: list[Pair] = []
    for one, other, _ in sorted(scores, key=lambda found: (-found[2], found[0], found[1])):
        if not any(pair.left == lefts[one] or pair.right == rights[other] for pair in pairs):
            pairs.append(Pair(lefts[one], rights[other], "values"))
    return pairs


def _loose_keys(left: Side, right: Side, key: Sequence[Pair]) -> list[str]:
    rows = max(left.records, right.records)
    return [f"concat_ws('/', {listed(_loose(text(pair.sides[at]), rows) for pair in key)})" for at in (0, 1)]


def _found_key(engine: Engine, left: Side, right: Side, pairs: Sequence[Pair], thorough: bool) -> list[Pair]:
    """The best that either table suggests, provided that the other has its values too."""
    ranked = []
    pairs = [pair for at, pair in enumerate(pairs) if at < _MOST_COLUMNS_FOR_A_KEY or _is_code(pair)]
    for at, side in enumerate((left,) if left.lacks_shared_lines else (left, right)):
        by_name = {pair.sides[at].name: pair for pair in pairs}
        relation = side.table.relation if thorough else engine.table(f"FROM {_first(side)}")
        table = replace(side.table, relation=relation, columns=tuple(pair.sides[at] for pair in pairs))
        for rank, candidate in enumerate(key_candidates(engine, table) if side.records else ()):
            parts = [by_name[name] for name in candidate.fields]
            ranked.append(((rank, pairs.index(parts[0]), -len(parts)), tuple(parts)))
    keys = [*dict.fromkeys(parts for _, parts in sorted(ranked, key=lambda found: found[0]))][:_MOST_KEYS_TRIED]
    if not keys and not (left.records or right.records):
        return [*pairs[:1]]
    if _is_faulty_id(engine, left, right, pairs[:1], keys[0] if keys else ()):
        keys.insert(0, (pairs[0],))
    overlaps = []
    for key in keys:
        sides = zip((left, right), _loose_keys(left, right, key), strict=True)
        (small, own), (large, other) = sorted(sides, key=lambda each: each[0].records)
        sample = f"SELECT {own} FROM {_first(small)}"
        # Two tables in one order show it in their first rows, and the rest need not be read.
        for relation in (_first(large), large.table.relation):
            shared = engine.value(f"SELECT count(DISTINCT {other}) FROM {relation} WHERE {other} IN ({sample})")
            if shared >= _LEAST_OVERLAP * min(small.records, SAMPLE_ROWS):
                return [*key]
        overlaps.append(shared)
    return [*keys[overlaps.index(max(overlaps))]] if keys else []


def _is_code(pair: Pair) -> bool:
    return any(holds_labels(column.name) for column in pair.sides)


def _is_faulty_id(engine: Engine, left: Side, right: Side, first: Sequence[Pair], best: Sequence[Pair]) -> bool:
    """Whether the first column is an ID with duplicates, which a column that happens to be unique would hide."""
    if not any(map(_is_code, first)) or any(map(_is_code, best)):
        return False
    varied = f"SELECT count(DISTINCT {{}}) >= {_LEAST_VARIETY_OF_AN_ID} * count(*) FROM {{}}"
    sides = zip(first[0].sides, (left, right), strict=True)
    return all(engine.value(varied.format(column.sql, _first(side))) for column, side in sides)
