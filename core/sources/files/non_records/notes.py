"""Notes, end marks and titles."""

import re

from deltadesk.core.sources.files.looks import Look, is_value, is_word
from deltadesk.core.sources.files.non_records.rows import JudgedRow, Rows
from deltadesk.core.sources.files.non_records.usual import STYLES, UsualRecord, changes_style
from deltadesk.core.sources.files.non_records.wording import DATE, END_MARK, NOTE

_COUNT = re.compile(r"(?P<before>\D*?)\b(?P<count>\d{1,9}|\d{1,3}(?:[,.]\d{3}){1,2})\b(?P<after>\D*)")


def is_remark(row: JudgedRow, usual: UsualRecord) -> bool:
    """Whether it is worded as a note or an end mark."""
    if not row.texts:
        return False
    text, look = row.texts[0], usual.looks[row.places[0]]
    if len(row.texts) == 2 and END_MARK.fullmatch(text) and row.texts[1].isdigit():
        return look.is_foreign(text) or (usual.is_bare(row) and usual.has_other_cells(row))
    if look.is_foreign(text):
        return bool(NOTE.fullmatch(text) or END_MARK.fullmatch(text) or text.endswith(":"))
    if len(row.texts) == 1 or (len(row.texts) == 2 and text.endswith(":")):
        return bool(NOTE.fullmatch(text))
    return usual.is_bare(row) and all(map(NOTE.fullmatch, row.texts))


def judge_note(row: JudgedRow, rows: Rows, usual: UsualRecord) -> None:
    text, look, is_sparse = row.texts[0], usual.looks[row.places[0]], usual.is_sparse(row)
    if (row.in_tail or (is_sparse and not usual.may_be_lone and not row.short)) and is_remark(row, usual):
        is_sure = len(usual.looks) > 1 or look.is_foreign(text) or rows.is_set_apart(row)
        is_whole = len(row.texts) > 2 and not usual.is_bare(row) and is_word(row.texts[1])
        row.take_for("note", is_sure=is_sure and not is_whole)
    elif row.in_tail and is_sparse and usual.is_bare(row) and DATE.fullmatch(text) and not _has_dates(look):
        row.take_for("note", is_sure=rows.is_set_apart(row))
    elif is_sparse and len(usual.looks) > 1 and is_word(text) and not look.knows(text):
        _judge_stray_text(row, rows, usual)


def _judge_stray_text(row: JudgedRow, rows: Rows, usual: UsualRecord) -> None:
    text, look, above = row.texts[0], usual.looks[row.places[0]], rows.above(row)
    ends_in_values = next((look.holds_values for look in reversed(usual.looks) if look.texts), False)
    # A line break in a last cell of text leaves a short row behind.
    may_be_a_piece = row.short and not (len(row.texts) == 1 and ends_in_values)
    is_foreign = look.is_foreign(text) or not look.texts
    if above and above.verdict and (is_foreign or (row.in_tail and above.verdict in ("note", "total"))):
        row.verdict = "note"
    elif usual.may_be_lone and not is_foreign:
        return
    elif rows.is_set_apart(row) and (row.in_tail or not may_be_a_piece):
        if is_foreign or (row.in_tail and row.places[0] <= usual.lead):
            row.take_for("note", is_sure=is_foreign)
    elif not may_be_a_piece and row.places[-1] <= usual.lead:
        if is_foreign:
            row.take_for("note", is_sure=row.in_tail and look.holds_codes and text.count(" ") > 1)
        elif row.in_tail and usual.is_bare(row) and _has_new_signs(text, look):
            row.doubt = "note"


def _has_new_signs(text: str, look: Look) -> bool:
    """A number or a colon among words, where no record has one."""
    return any(re.search(found, text) and not look.has(sign) for found, sign in ((r" \d|\d ", "9"), (": ", ":")))


def _has_dates(look: Look) -> bool:
    return any(form.count("9") > 2 for form in look.forms)


def judge_count(row: JudgedRow, rows: Rows, usual: UsualRecord) -> None:
    """A last row whose only number is that of the records, such as `4 users`."""
    if not (row.in_tail and len(row.texts) <= 2 and (found := _COUNT.fullmatch(" ".join(row.texts)))):
        return
    count, is_odd = int(re.sub(r"\D", "", found["count"])), usual.has_other_cells(row)
    is_usual = any(usual.looks[place].knows(row.cells[place]) for place in row.places)
    if is_usual or not (is_odd or usual.is_bare(row)) or not max(row.row // 2 - 1, 2) <= count < row.row:
        return
    if rows.count(f"_row < {row.row}") - len(rows.left_out) == count:
        is_worded = row.label or (not found["before"] and found["after"].islower())
        row.take_for("note", is_sure=bool(is_worded) or rows.is_set_apart(row))


def judge_full_footer(row: JudgedRow, rows: Rows, usual: UsualRecord) -> None:
    """A last row without a key takes two signs: each cell in another style than its column, a note's words, a gap."""
    if not row.at_end or len(row.texts) < 2 or usual.lead_look.knows(row.cells[usual.lead]):
        return
    above = [other for other in rows.first if other.row < row.row and other.texts and not other.verdict]
    places = [place for place in row.places if is_word(row.cells[place]) or is_value(row.cells[place])]
    # Single words in place of numbers are more often a record with wrong values.
    if len(above) > 2 and (rows.is_set_apart(row) or any(" " in text for text in row.texts)):
        signs = sum(changes_style(p, above, [row], (*STYLES, is_word)) for p in places)
        signs += any(map(NOTE.fullmatch, row.texts))
        row.doubt = "note" * (signs > 1 or (signs == 1 and rows.is_set_apart(row)))


def join_what_follows(row: JudgedRow, rows: Rows, usual: UsualRecord) -> None:
    """A doubtful line belongs to the note beneath it, and a page or another table may have a title."""
    beneath = rows.beneath(row)
    if row.verdict or not (beneath and beneath.verdict) or not row.texts or row.broken:
        return
    text, look = row.texts[0], usual.looks[row.places[0]]
    is_title = usual.is_sparse(row) and is_word(text) and (look.is_foreign(text) or not look.texts)
    if (row.doubt == "note" and beneath.verdict == "note" and not rows.follows_gap(beneath)) or (
        beneath.verdict in ("again", "table", "rule")
        and (is_title or (beneath.verdict == "table" and len(row.texts) == 1 and rows.follows_gap(row)))
    ):
        row.take_for("note", is_sure=True)
