"""The form in which two columns' values are compared: a number or a date by its value, and a code as it is written."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Final

from deltadesk.core.compare.matching import Options
from deltadesk.core.compare.sides import text
from deltadesk.core.engine.cell_sql import text_of, value_kind
from deltadesk.core.engine.dataset import Column
from deltadesk.core.engine.engine import Engine
from deltadesk.core.engine.spellings.columns import read_as
from deltadesk.core.engine.spellings.terms import Conventions, Reading, TwoReadings, matches
from deltadesk.core.engine.sql import let
from deltadesk.core.sources.suggestions import holds_labels

_NUMBER = r"(?:[A-Z]{3}|US\$)?[^\pL:/]*\d[^\pL:/]*(?:[A-Z]{3}|[eE][-+]\d+)?"  # but not the code 1E3
_CODE = r"\s*(?:\+|-?0\d).*"  # +44 and 007
_WITH_UNIT = r".*(?:[%$€£¥₹]|[A-Z]{3}).*\d.*|.*\d.*(?:[%$€£¥₹]|[A-Z]{3}).*"
_WHOLE_NUMBER = r"-?(?:0|[1-9]\d*)"
_DATE = (
    r"\s*(?:\d{4}[-/.]\d\d?[-/.]\d\d?|(?:\d\d?[-/.] ?\d\d?[-/.] ?|\d\d?\.?[- ]\pL+\.?[- ]|\pL+\.? \d\d?, )\d{4})"
    r"(?:[T ,]+\d\d?:\d\d.*)?\s*"
)
_KINDS = {"timestamp": ("date", "timestamp", "zoned"), "number": ("number",), "boolean": ("boolean",)}
_ORDERS: Final = ("DMY", "MDY", "YMD")
_CONVENTIONS = {
    "number": [Conventions("."), Conventions(",")],
    "timestamp": [Conventions(None, order, year) for order in _ORDERS for year in (1930, 1969)],
}


@dataclass(frozen=True)
class Values:
    """One side of a pair of columns."""

    column: Column
    rows: str  # a relation of the rows to compare
    whole: str  # a relation of all rows, which may show a convention that those do not
    record: str = "0"  # SQL over `rows` for what says that two rows are the same record

    @property
    def kind(self) -> str:
        return value_kind(self.column.type)


def comparable(engine: Engine, left: Values, right: Values, options: Options) -> list[str]:
    """For each side, SQL over its `rows` for a text that is equal where the values are."""
    forms: list[list[str]] = [[], []]
    for wanted in _KINDS:
        for form, reading in zip(forms, _readings(engine, (left, right), wanted), strict=True):
            form += [reading] if reading else []
    return [
        _forgiving(f"coalesce({', '.join([*form, _plain(own, other)])})", options)
        for form, own, other in zip(forms, (left, right), (right, left), strict=True)
    ]


def differs(left: str, right: str, columns: Sequence[Column], options: Options) -> str:
    """SQL for whether two comparable texts disagree."""
    distinct = f"{left} IS DISTINCT FROM {right}"
    if not options.tolerance or _are_labels(columns):
        return f"({distinct})"
    amount = rf"{_WHOLE_NUMBER}(?:\.\d+)?"
    one, other = (f"try_cast(if({matches(side, amount)}, {side}, NULL) AS DECIMAL(38, 15))" for side in (left, right))
    return f"({distinct} AND NOT coalesce(try(abs({one} - {other})) <= {options.tolerance:f}, false))"


def _are_labels(columns: Sequence[Column]) -> bool:
    return any(holds_labels(column.name) for column in columns)


def _plain(own: Values, other: Values) -> str:
    value = text(own.column)
    if own.kind == "timestamp":
        return _without_midnight(value)
    return f"coalesce(try_cast({value} AS TIME)::VARCHAR, {value})" if other.kind == "time" else value


def _without_midnight(moment: str) -> str:
    return f"regexp_replace({moment}, 'T00:00:00$', '')"


def _forgiving(form: str, options: Options) -> str:
    if options.ignore_spaces:
        form = rf"nullif(regexp_replace({form}, '[\s\pZ]', '', 'g'), '')"
    if options.ignore_zeros:
        form = rf"regexp_replace({form}, '^0+(\d+)$', '\1')"
    return f"replace(lower({form}), 'ß', 'ss')" if options.ignore_case else form


def _readings(engine: Engine, sides: tuple[Values, Values], wanted: str) -> list[str | None]:
    """For each side, SQL for the text of those values that can be read as `wanted`."""
    is_typed = any(side.kind in _KINDS[wanted] for side in sides)
    stays_text = wanted == "boolean" or (wanted == "number" and _are_labels([side.column for side in sides]))
    if stays_text and not is_typed:
        return [None, None]
    values = [_eligible(engine, side, other, wanted, is_typed) for side, other in (sides, sides[::-1])]
    found = [[*_candidates(engine, side, value, wanted)] for side, value in zip(sides, values, strict=True)]
    if all(len(each) > 1 for each in found):  # Neither shows its convention, so they are taken to share one.
        return [each[0] for each in found]
    return [
        _agreeing(engine, side, each, other, known[0] if known else None) if len(each) > 1 else next(iter(each), None)
        for side, each, other, known in zip(sides, found, sides[::-1], found[::-1], strict=True)
    ]


def _eligible(engine: Engine, side: Values, other: Values, wanted: str, is_typed: bool) -> str | None:
    """SQL for the column's values that may be of the wanted kind, unless none is that needs reading."""
    if side.column.type not in ("VARCHAR", "JSON"):
        return None
    value = text(side.column)
    if wanted == "number":
        fits = f"{matches(value, _NUMBER)} AND NOT {matches(value, _CODE)}"
    else:
        fits = matches(value, _DATE) if not is_typed else f"{value} IS NOT NULL"
    needs_reading = f"{fits} AND NOT {matches(value, _WHOLE_NUMBER)}" if wanted == "number" else fits
    if not _any(engine, side, needs_reading):
        return None
    if wanted == "number" and _any(engine, other, matches(text(other.column), _WITH_UNIT)):
        fits += f" AND NOT {matches(value, _WITH_UNIT)}"  # $5 is not €5.
    return f"if({fits}, {side.column.sql}, NULL)"


def _any(engine: Engine, side: Values, condition: str) -> bool:
    return bool(engine.rows(f"SELECT 1 FROM {side.rows} WHERE {condition} LIMIT 1"))


def _candidates(engine: Engine, side: Values, value: str | None, wanted: str) -> Iterator[str]:
    """One reading if the column shows its convention, and else one for each that it may follow."""
    if value is None:
        return
    for relation in dict.fromkeys((side.rows, side.whole)):
        with suppress(TwoReadings):
            yield _as_text(read_as(engine, relation, value, side.column.type, wanted, Conventions()), wanted)
            return
    for conventions in _CONVENTIONS[wanted]:
        with suppress(TwoReadings):
            yield _as_text(read_as(engine, side.rows, value, side.column.type, wanted, conventions), wanted)


def _as_text(reading: Reading, wanted: str) -> str:
    spelt = let("read", reading.sql, text_of("read", reading.type))
    return _without_midnight(spelt) if wanted == "timestamp" else spelt


def _agreeing(engine: Engine, side: Values, readings: Sequence[str], other: Values, known: str | None) -> str:
    """Of a column that could be read in several ways, the way that the other table bears out."""
    theirs = f"SELECT {other.record} AS record, coalesce({known or 'NULL'}, {_plain(other, side)}) AS value"
    table = engine.table(f"{theirs} FROM {other.rows}")

    def agreement(reading: str) -> int:
        own = f"(SELECT {side.record} AS record, {reading} AS value FROM {side.rows})"
        return engine.count(f"{own} SEMI JOIN {table} USING (record, value)")

    best = max(readings, key=agreement)
    engine.execute(f"DROP TABLE {table}")
    return best
