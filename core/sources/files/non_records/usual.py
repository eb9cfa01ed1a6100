"""What a table's records are like, as its first rows show, and how a row differs from them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile

from deltadesk.core.sources.files.looks import Look, form_of, is_rule, is_value, is_word, looks_of
from deltadesk.core.sources.files.non_records.rows import JudgedRow, Rows
from deltadesk.core.sources.files.non_records.wording import AVERAGE, BALANCE, END_MARK, NOTE, STATISTIC

MOST_LABEL_ROWS = 2
Style = Callable[[str], bool]
STYLES: tuple[Style, ...] = (lambda text: "@" in text, lambda text: any(map(str.isdigit, text)), str.islower)


@dataclass(frozen=True)
class UsualRecord:
    looks: list[Look]
    may_be_lone: bool  # Records often have only one filled cell.

    @classmethod
    def among(cls, table: Rows) -> "UsualRecord":
        rows = [row for row in table.first if row.texts and not row.broken]
        rows = [row for row in rows if not (is_rule(row.cells) or table.has_names(row))]
        wide = [row for row in rows if len(row.texts) > 1 and not NOTE.fullmatch(row.texts[0])]
        lone = [row for row in rows if wide and len(row.texts) == 1 and row.row < wide[-1].row]
        may_be_lone = not wide or sum(not table.follows_gap(row) for row in lone) * 4 > len(wide)
        return cls(looks_of((row.cells for row in _surely_records(rows, table)), len(table.texts)), may_be_lone)

    @cached_property
    def lead(self) -> int:
        """The column that a record starts with."""
        used = [place for place, look in enumerate(self.looks) if look.texts]
        return next((place for place in used if self.looks[place].always_filled), used[0] if used else 0)

    @property
    def lead_look(self) -> Look:
        return self.looks[self.lead]

    @cached_property
    def _always_filled(self) -> list[int]:
        return [place for place, look in enumerate(self.looks) if look.always_filled]

    def lacking(self, row: JudgedRow) -> int:
        """How many cells it lacks that every record has."""
        return sum(not row.cells[place] for place in self._always_filled)

    def is_bare(self, row: JudgedRow) -> bool:
        return self.lacking(row) > 0

    def is_sparse(self, row: JudgedRow) -> bool:
        return len(row.texts) == 1 or len(row.texts) * 2 <= len(self._always_filled)

    def has_other_cells(self, row: JudgedRow) -> bool:
        """Words among the records' numbers, or numbers among their words."""
        pairs = ((self.looks[place], row.cells[place]) for place in row.places)
        return any(
            look.is_foreign(text) if look.holds_codes else is_value(text) and not look.has("9") for look, text in pairs
        )


def changes_style(
    place: int, above: Sequence[JudgedRow], beneath: Sequence[JudgedRow], styles: Sequence[Style] = STYLES
) -> bool:
    """Whether all cells above are addresses, have digits or are in small letters, and none beneath."""
    return any(
        not any(has(row.cells[place]) for row in beneath) and all(has(row.cells[place]) for row in above)
        for has in styles
    )


def _surely_records(rows: list[JudgedRow], table: Rows) -> list[JudgedRow]:
    most = max((len(row.texts) for row in rows), default=0)
    plain = [row for row in rows if not (_may_sum_up(row, most) or NOTE.fullmatch(row.texts[0]))]
    rows = [row for row in plain if len(row.texts) > 1] or plain or [row for row in rows if all(row.cells)]
    labels = len(rows) - len(list(dropwhile(lambda row: row.has_only_words, rows)))
    rows = rows[labels:] if labels <= MOST_LABEL_ROWS and labels < len(rows) else rows
    starts = (at for at, row in enumerate(rows) if at and row.has_only_words)
    rows = rows[: next((at for at in starts if _starts_other_rows(rows[:at], rows[at:], table)), None)]
    rows = _without_strangers(rows)
    # A total without a label has no say in which columns are always filled.
    worded = [row for row in rows if any(map(is_word, row.texts))]
    return worded if len(worded) * 2 >= len(rows) else rows


def _may_sum_up(row: JudgedRow, most: int) -> bool:
    """`most` is how many cells the fullest row has."""
    start = row.texts[0]
    is_short = len(row.texts) < most
    is_labelled = row.label == start or (is_short and (row.label or AVERAGE.search(start) or BALANCE.search(start)))
    return bool(is_labelled or row.formulas or END_MARK.fullmatch(start) or STATISTIC.fullmatch(start))


def _starts_other_rows(above: Sequence[JudgedRow], rest: Sequence[JudgedRow], table: Rows) -> bool:
    """Whether the rest, which starts with words alone, may be another table or a footer."""
    if len(above) > 1 and all(is_value(row.texts[0]) for row in above):
        return not any(is_value(row.texts[0]) for row in rest) or table.is_set_apart(rest[0])
    if len(rest) > 1:
        is_narrower = max(row.places[-1] for row in rest) < min(row.places[-1] for row in above)
    else:
        is_narrower = len(above) > 2 and all(len(rest[0].texts) * 2 <= len(row.texts) for row in above)
    return (is_narrower or not above[-1].has_only_words) and table.is_set_apart(rest[0])


def _without_strangers(rows: list[JudgedRow]) -> list[JudgedRow]:
    """Where most rows start with one kind of code, a row that does not, and has fewer cells than they, is no model."""
    forms = [form_of(row.texts[0]) for row in rows]
    usual, count = next(iter(Counter(forms).most_common(1)), ("", 0))
    if "9" not in usual or " " in usual or count < 2 or count * 2 <= len(rows):
        return rows
    least = min(len(row.texts) for row, form in zip(rows, forms, strict=True) if form == usual)
    return [row for row in rows if len(row.texts) >= least]
