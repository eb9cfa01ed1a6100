"""Subtotals without a label: amounts alone, or beside the name of the group above them.

One small sum may be chance, so all rows that fill the same cells are judged together.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from deltadesk.core.engine.spellings.terms import matches
from deltadesk.core.sources.files.looks import is_value, is_word
from deltadesk.core.sources.files.non_records.rows import JudgedRow, Rows
from deltadesk.core.sources.files.non_records.sums import Sums, has_many_digits
from deltadesk.core.sources.files.non_records.usual import UsualRecord
from deltadesk.core.sources.files.non_records.wording import DATE, PLACEHOLDER

_MOST_GROUPINGS = 2


@dataclass(frozen=True)
class _Cells:
    """The places of a row that has nothing of its own but amounts."""

    names: tuple[int, ...]  # It shares them with the record above.
    amounts: tuple[int, ...]
    blank: tuple[int, ...] = ()  # They tell the record above from others of its group.


@dataclass
class _Alike:
    """Rows that fill the same cells."""

    sums: list[JudgedRow] = field(default_factory=list)  # of several records
    long_sums: set[JudgedRow] = field(default_factory=set)  # those of them that are seldom chance
    weak: list[JudgedRow] = field(default_factory=list)  # with a weaker sign, such as a copy of a group's only record
    others: list[JudgedRow] = field(default_factory=list)


class Subtotals:
    def __init__(self, rows: Rows, usual: UsualRecord, sums: Sums) -> None:
        self._rows, self._usual, self._sums = rows, usual, sums
        self._alike: dict[tuple[tuple[int, ...], int], _Alike] = defaultdict(_Alike)
        self._named = {cells.names: cells.blank for cells in self._named_at_the_ends()}

    def conditions(self) -> list[str]:
        """SQL for the rows that are like a named subtotal near the table's start or end."""
        texts = self._rows.texts
        return [
            " AND ".join([*(_is_blank_sql(texts[p]) for p in blank), *(f"{texts[p]} IS NOT NULL" for p in names)])
            for names, blank in self._named.items()
        ]

    def judge(self, row: JudgedRow) -> bool:
        """Whether it may be a subtotal. `settle` has the last word."""
        lead = row.cells[self._usual.lead]
        if _is_blank(lead) and not any(map(is_word, row.texts)):
            cells: _Cells | None = _Cells((), tuple(place for place in row.places if is_value(row.cells[place])))
        else:
            cells = self._beside_names(row) if self._named else None
        if not (cells and cells.amounts and (not cells.names or cells.names in self._named)):
            return False
        alike, by = self._alike[cells.names, cells.amounts[0]], cells.names[-1:] or self._groupings
        amounts = [place for place in cells.amounts if re.search("[1-9]", row.cells[place])]
        count = self._sums.summed(row, amounts, by) if self._ends_group(row, cells) else 0
        unexplained = (p for p in amounts if row.cells[p] != str(count) and not self._sums.summed(row, [p], by))
        is_exact = count > 0 and next(unexplained, None) is None
        is_copy = is_exact and (above := self._rows.above(row)) is not None and not (above.verdict or above.doubt)
        if count > 1:
            alike.sums.append(row)
            if is_long := any(has_many_digits(row.cells[p]) and self._sums.summed(row, [p], by) > 1 for p in amounts):
                alike.long_sums.add(row)
            is_nameless = not lead or sum(map(_is_blank, row.cells)) > 1  # A group may be called NULL.
            row.take_for("total", is_sure=not cells.names and (is_long or (is_exact and is_nameless)))
        elif is_copy or (amounts and not cells.names and self._stands_at_an_end(row, amounts)):
            alike.weak.append(row)
            row.doubt = "total"
        else:
            (alike.others if amounts else alike.weak).append(row)
        return bool(row.verdict or row.doubt)

    def _stands_at_an_end(self, row: JudgedRow, amounts: Sequence[int]) -> bool:
        """Beneath the table, amounts alone may be an average, or the sum of the rows that a filter shows."""
        if row is self._rows.first[0]:
            return self._usual.is_bare(row) and self._sums.sums_up_all_beneath(row, amounts)
        return row.in_tail and self._usual.lacking(row) > 1

    def settle(self) -> None:
        for (names, _), alike in self._alike.items():
            sums, weak = alike.sums, [row for row in alike.weak if not row.verdict]
            others = [row for row in alike.others if not row.verdict]
            if len(sums) > len(others) and (len(sums) > 1 or sums[0].verdict):
                for row in (*sums, *weak):
                    row.take_for("total", is_sure=True)
                for row in others:
                    row.doubt = "total"
            elif others or (names and not sums):  # Records look so too, and one of them may be a sum by chance.
                for row in (*weak, *(row for row in sums if row not in alike.long_sums)):
                    row.verdict = row.doubt = ""

    def _named_at_the_ends(self) -> Iterator[_Cells]:
        lead = self._usual.lead
        for above, row in pairwise(self._rows):
            cells = self._beside_names(row) if row.cells[lead] in (above.cells[lead], "") else None
            if cells and self._ends_group(row, cells):
                group = [above]
                while (earlier := self._rows.above(group[-1])) and _is_in_group(earlier, row, cells):
                    group.append(earlier)
                if len(group) > 1 and self._sums.large(row, cells.amounts, group):
                    yield cells

    def _beside_names(self, row: JudgedRow) -> _Cells | None:
        places = _filled(row)
        if not (places and (above := self._rows.above(row))) or row.label:
            return None
        first = next((p for p in places if row.cells[p] != above.cells[p]), places[-1])
        blank = tuple(p for p in _filled(above) if p not in places and (p < first or not _is_amount(above.cells[p])))
        edge = max((place for place in blank if place < first), default=0)
        names = tuple(p for p in places if p < edge or not _is_amount(row.cells[p]))
        amounts = tuple(place for place in places if place not in names)
        is_own = self._usual.lead in amounts or any(row.cells[place] != above.cells[place] for place in names)
        return _Cells(names, amounts, blank) if names and amounts and blank and not is_own else None

    def _ends_group(self, row: JudgedRow, cells: _Cells) -> bool:
        return not (cells.names and (beneath := self._rows.beneath(row)) and _is_in_group(beneath, row, cells))

    @cached_property
    def _groupings(self) -> list[int]:
        """Columns in which a name stands for several records: it is repeated, or left out after the first."""
        looks = ((place, look) for place, look in enumerate(self._usual.looks) if look.texts)
        shared = (p for p, look in looks if not look.always_filled or len(set(look.texts)) < len(look.texts))
        return [p for p in shared if p == self._usual.lead or not self._usual.looks[p].holds_values][:_MOST_GROUPINGS]


def _is_blank(text: str) -> bool:
    return not text or bool(PLACEHOLDER.fullmatch(text))


def _is_blank_sql(text: str) -> str:
    return f"({text} IS NULL OR {matches(text, PLACEHOLDER.pattern)})"


def _filled(row: JudgedRow) -> list[int]:
    return [place for place in row.places if not PLACEHOLDER.fullmatch(row.cells[place])]


def _is_amount(text: str) -> bool:
    return is_value(text) and not DATE.fullmatch(text)


def _is_in_group(other: JudgedRow, row: JudgedRow, cells: _Cells) -> bool:
    return all(other.cells[place] == row.cells[place] for place in cells.names)
