"""SQL for the rows that are worth judging. It tries the cheap signs first."""

import re
from collections.abc import Sequence

from deltadesk.core.engine.spellings.terms import matches
from deltadesk.core.engine.sql import listed, literal
from deltadesk.core.sources.files.looks import RULE_SIGNS, filled
from deltadesk.core.sources.files.non_records.rows import Rows
from deltadesk.core.sources.files.non_records.usual import UsualRecord
from deltadesk.core.sources.files.non_records.wording import ANY_SUM_WORD, AVERAGE_WORDS, BALANCE_WORDS
from deltadesk.core.sources.files.shape import CELL_JOINT, TabularSource, row_pattern

_MOST_FILLED_COLUMNS = 50
_MOST_VALUE_COLUMNS = 5


def stands_out(rows: Rows, usual: UsualRecord, source: TabularSource, more: Sequence[str]) -> str:
    """`more` are conditions for further rows."""
    texts, lead = rows.texts, rows.texts[usual.lead]
    columns = list(zip(texts, usual.looks, strict=True))
    values = [text for text, look in columns if look.holds_values]
    words = [text for text, look in columns if look.texts and not look.holds_values]
    start, whole = f"coalesce({listed(texts)})", f"concat_ws({literal(CELL_JOINT)}, {listed(texts)})"
    bare = [f"{text} IS NULL" for text, look in columns if look.always_filled][:_MOST_FILLED_COLUMNS]
    may_be_total = [*bare, f"{len(words) < 3}", *(f"{text} >= '='" for text in values[:1])]
    labels = f"concat_ws(' ', {listed(dict.fromkeys([lead, *words[:3], *texts[:2]]))})"
    early = f"coalesce({listed(texts[: usual.lead + 1])})"
    no_digit_or_capital = f"{early} IS NULL OR {early} < '0' OR {early} >= ':' AND {early} < 'A' OR {early} >= '_'"
    signs = [
        f"({no_digit_or_capital}) AND regexp_matches({start}, '^[{RULE_SIGNS}](?:[^0-9]|$)')",
        _only_if(may_be_total, f"regexp_matches({labels}, {literal(f'(?i){ANY_SUM_WORD}')})"),
        *(matches(whole, row_pattern(text)) for text in (*source.skip_rows, source.end_row) if text),
        *more,
    ]
    for line in rows.header.lines:
        if named := next(((text, cell) for text, cell in zip(texts, line, strict=False) if cell), None):
            names = [*filled(line), f'"{named[1]}"']
            signs.append(f"list_contains([{listed(map(literal, names))}], {named[0]})")
    if_bare = [f"NOT regexp_matches({lead}, '[0-9]')"] * bool(bare and values and usual.lead_look.holds_codes)
    if_bare += [f"{whole} = {start}"] * (not usual.may_be_lone)
    if_bare += [f"regexp_matches({labels}, '(?i){AVERAGE_WORDS}|{BALANCE_WORDS}')"] * bool(bare and values)
    if if_bare:
        signs.append(_only_if(bare or ["true"], " OR ".join(if_bare)))
    if values:
        signs.append(f"coalesce({listed(dict.fromkeys([lead, *words]))}) IS NULL")
    elif len(texts) > 1:
        signs.append(matches(start, rows.any_name.pattern))
    if values and not usual.may_be_lone:
        signs.append(" AND ".join(f"({text} IS NULL OR {text} >= '=')" for text in values[:_MOST_VALUE_COLUMNS]))
    kept = "".join(f" AND NOT {matches(whole, row_pattern(text))}" for text in source.keep_rows)
    return "(" + " OR ".join(f"({sign})" for sign in signs) + ")" + kept


def by_position(sql: str, rows: Rows) -> str:
    """Without the columns' names, which differ from run to run."""
    places = {column.sql: f"#{place}" for place, column in enumerate(rows.table.columns)}
    return re.sub(r"\w+", lambda word: places.get(word[0], word[0]), sql)


def _only_if(cheap: Sequence[str], dear: str) -> str:
    """CASE keeps the order. AND lets DuckDB drop the whole if the columns' statistics rule out all that is `cheap`."""
    return f"({' OR '.join(cheap)}) AND CASE WHEN {' OR '.join(cheap)} THEN {dear} END"
