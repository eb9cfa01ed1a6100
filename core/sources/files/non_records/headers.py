"""Rows of names: labels beneath the header, the header again, and the header of another table."""

from collections.abc import Sequence
from itertools import islice

from deltadesk.core.config.names import fold
from deltadesk.core.engine.spellings.terms import matches
from deltadesk.core.sources.files.looks import VALUE, is_rule, is_word
from deltadesk.core.sources.files.non_records.notes import is_remark
from deltadesk.core.sources.files.non_records.rows import JudgedRow, Rows
from deltadesk.core.sources.files.non_records.usual import MOST_LABEL_ROWS, UsualRecord, changes_style
from deltadesk.core.sources.files.non_records.wording import TAG, UNIT
from deltadesk.core.sources.files.shape import names_found


def judge_labels(rows: Rows, usual: UsualRecord) -> None:
    """Labels or units beneath the names have words where the records have numbers or dates."""
    looks, has_tags = usual.looks, any(text.startswith("#") for text in usual.lead_look.texts)
    for row in islice((row for row in rows.first if not is_rule(row.cells)), MOST_LABEL_ROWS):
        if not row.has_only_words or len(looks) < 2 or row.broken or rows.is_header(row):
            return
        if len(row.texts) > 1 and all(map(TAG.fullmatch, row.texts)) and not has_tags:
            row.verdict = "labels"
            continue
        lead, over_values = row.cells[usual.lead], [row.cells[p] for p in row.places if looks[p].holds_values]
        units = bool(over_values) and all(map(UNIT.fullmatch, over_values))
        foreign = [place for place in row.places if looks[place].is_foreign(row.cells[place])]
        is_full = len(row.texts) > 1 and len(row.texts) * 4 >= 3 * sum(bool(look.texts) for look in looks)
        if not units and ((lead and not is_full) or not any(map(is_word, over_values))):
            return
        fitting = [p for p in row.places if p not in foreign and not UNIT.fullmatch(row.cells[p])]
        names = [fold(name) for name in rows.header.cells]
        echoes = any(len(names[p]) > 1 and names[p] in fold(row.cells[p]) for p in row.places)
        is_worded = units or echoes or any(" " in text for text in row.texts) or not lead
        if (is_worded and not fitting) or (len(foreign) > 1 and usual.lead in foreign and echoes):
            row.verdict = "labels"
        elif units or (len(foreign) > 1 and not usual.lead_look.knows(lead)):
            row.doubt = "labels"
        else:
            return


def judge_header_again(row: JudgedRow, rows: Rows, usual: UsualRecord, choice: str | None) -> None:
    """Among words it may be a record, as in a table of translations."""
    if choice == "keep":
        row.verdict = row.doubt = ""
    else:
        over_codes = any(usual.looks[p].holds_codes and is_word(row.cells[p]) for p in row.places)
        row.take_for("again", is_sure=bool(choice) or over_codes or rows.is_joined)


def judge_other_table(row: JudgedRow, rows: Rows, usual: UsualRecord) -> None:
    """Another table has a header of its own after a gap, and no row beneath it fits ours."""
    next_row = rows.beneath(row)
    if len(row.texts) < 2 or not next_row or not all(map(is_word, row.texts)) or row is rows.first[0]:
        return
    beneath, looks, lead = [next_row, *filter(None, [rows.beneath(next_row)])], usual.looks, usual.lead_look
    if row.short and (above := rows.record_above(row)) and above.short and not usual.has_other_cells(next_row):
        return  # It is the rest of a row with line breaks in a cell.
    if rows.has_names(row):
        row.doubt = "table"
        return
    if is_remark(row, usual) or lead.knows(row.cells[usual.lead]):
        return
    over_values = any(looks[p].holds_values and looks[p].is_foreign(row.cells[p]) for p in row.places)
    differs = any(map(usual.has_other_cells, beneath))
    if not (over_values or (usual.is_bare(row) and (differs or all(map(usual.is_bare, beneath))))):
        row.doubt = "table" * _heads_other_words(row, beneath, rows)
        return
    if not (is_apart := rows.is_set_apart(row)):
        holds_own_name = any(row.cells[place] == next_row.cells[place] for place in row.places)
        if holds_own_name or row.short or not all(lead.is_foreign(r.cells[usual.lead]) for r in (row, *beneath)):
            return
    fitting = (
        matches(text, VALUE.pattern) if look.holds_values else f"{text} IS NOT NULL"
        for text, look in zip(rows.texts, looks, strict=True)
        if look.always_filled
    )
    goes_on = rows.count(" AND ".join([f"_row > {row.row}", *fitting]))
    if not goes_on or (is_apart and over_values):
        is_other = names_found(row.texts, rows.header.cells) * 2 <= len(row.texts)
        row.take_for("table", is_sure=is_apart and differs and not goes_on and is_other)


def _heads_other_words(row: JudgedRow, beneath: Sequence[JudgedRow], rows: Rows) -> bool:
    """Words beneath words take two of three signs: a gap, names for columns, and a column in another style."""
    is_name = rows.any_name.fullmatch
    above = [other for other in rows.first if other.row < row.row and len(other.texts) > 1 and not other.verdict]
    if len(above) < 3 or any(row.cells[place] == beneath[0].cells[place] for place in row.places):
        return False
    named = [p for p in row.places if is_name(row.cells[p]) and not any(is_name(other.cells[p]) for other in above)]
    has_names = len(named) * 4 >= len(row.texts)
    is_restyled = any(changes_style(place, above, [row, *beneath]) for place in row.places)
    # Finding a gap can take a second look at the file, so it comes last.
    return (has_names or is_restyled) and ((has_names and is_restyled) or rows.is_set_apart(row))
