"""Totals and averages: rows whose label or place says that they sum up, and whose amounts prove it."""

import re
from collections.abc import Sequence

from deltadesk.core.sources.files.looks import is_value, is_word
from deltadesk.core.sources.files.non_records.notes import is_remark
from deltadesk.core.sources.files.non_records.rows import JudgedRow, Rows
from deltadesk.core.sources.files.non_records.subtotals import Subtotals
from deltadesk.core.sources.files.non_records.sums import Sums, has_many_digits
from deltadesk.core.sources.files.non_records.usual import UsualRecord
from deltadesk.core.sources.files.non_records.wording import (
    AVERAGE,
    BALANCE,
    NOTE,
    ONLY_SUM_WORD,
    STATISTIC,
    SURE_SUM,
)


class Totals:
    def __init__(self, rows: Rows, usual: UsualRecord) -> None:
        self._rows, self._usual, self._sums = rows, usual, Sums(rows, usual.looks)
        self.unlabelled = Subtotals(rows, usual, self._sums)

    def judge(self, row: JudgedRow) -> None:
        """Beside its label, a total has only amounts, and perhaps the names of the group above it."""
        rows, usual = self._rows, self._usual
        if len(usual.looks) < 2:
            return
        if (previous := rows.above(row)) and previous.verdict == "total" and STATISTIC.fullmatch(row.cells[usual.lead]):
            row.verdict = "total"
            return
        group = above.cells if (above := rows.record_above(row)) else [""] * len(row.cells)
        if row.formulas:
            self._judge_formulas(row, group)
            return
        if self.unlabelled.judge(row):
            return
        words = [place for place in row.places if is_word(row.cells[place])]
        at = row.cells.index(row.label) if row.label else next(iter(words), -1)
        own = (p for p in row.places if p != at and row.cells[p] != group[p] and not _is_label_too(row, p))
        has_own_cells = any(p in words or (p < at and is_value(row.cells[p])) for p in own)
        if has_own_cells and not row.label:
            return
        amounts = [place for place in row.places if place > at and is_value(row.cells[place])]
        is_foreign = at >= 0 and usual.looks[at].holds_codes and usual.looks[at].is_foreign(row.cells[at])
        if has_own_cells:
            if is_foreign and self._sums.summed(row, amounts) >= 2:  # as in: Total | 4 customers | 65.75
                row.verdict = "total"
        elif row.label:
            self._judge_labelled(row, amounts, group[usual.lead], is_foreign=is_foreign)
        elif at < 0:
            self._judge_wordless(row, amounts, group[usual.lead])
        elif amounts and _is_statistic_of(group[at], row.cells[at]) and usual.is_bare(row):
            row.take_for("total", is_sure=bool(AVERAGE.search(row.cells[at])) and self._sums.averaged(row, amounts) > 0)
        else:
            self._judge_statistic(row, amounts, at, is_foreign=is_foreign)
            if not (row.verdict or row.doubt):
                self._judge_other_words(row, amounts, at, is_foreign=is_foreign)

    def _judge_formulas(self, row: JudgedRow, group: Sequence[str]) -> None:
        """A record may hold a running total, but that adds up another column than its own."""
        usual, label = self._usual, row.label
        own = [p for p in row.places if p not in row.formulas and row.cells[p] not in (group[p], label)]
        adds_own_column = any(place == column for place, column in row.formulas.items())
        if not own:
            row.verdict = "total" * bool(label or adds_own_column or len(row.formulas) == len(row.places))
        elif adds_own_column and len(own) == 1 and not usual.lead_look.knows(row.cells[usual.lead]):
            look = usual.looks[row.places[0]]
            row.take_for("total", is_sure=look.holds_codes and look.is_foreign(row.texts[0]))

    def _judge_statistic(self, row: JudgedRow, amounts: Sequence[int], at: int, *, is_foreign: bool) -> None:
        """Average is also a grade and Max a name, and a small number is often an average by chance."""
        rows, usual, word = self._rows, self._usual, row.cells[at]
        is_plain, is_average = bool(STATISTIC.fullmatch(word)), bool(AVERAGE.search(word))
        if not (amounts and (is_plain or is_average)) or STATISTIC.fullmatch(rows.first[0].cells[at]):
            return
        if not is_foreign and any(
            it.cells[at] == word and it is not row and not usual.is_bare(it) for it in rows.first
        ):
            return
        is_bare, rest = usual.is_bare(row), [other for other in rows.last if other.row > row.row and other.texts]
        is_last = at == usual.lead and row in rows.last and len(usual.lead_look.texts) > 2
        is_last = is_last and all(other.in_tail or STATISTIC.fullmatch(other.cells[at]) for other in rest)
        if is_foreign and is_bare and is_plain:
            row.verdict = "total"
        elif is_foreign or is_bare or is_last:
            true = {row.cells[p] for p in amounts if is_average and self._sums.averaged(row, [p]) > 1}
            is_exact = len(true) > 1 or any(re.search(r"[.,]\d*[1-9]", amount) for amount in true)
            has_company = is_last and any(STATISTIC.fullmatch(other.cells[at]) for other in rest)
            if true or (is_plain and (is_average or has_company)):
                row.take_for("total", is_sure=bool(true) and (is_foreign or is_exact))

    def _judge_labelled(self, row: JudgedRow, amounts: Sequence[int], lead_above: str, *, is_foreign: bool) -> None:
        usual, lead, is_bare = self._usual, row.cells[self._usual.lead], self._is_bare(row)
        has_key = usual.lead_look.knows(lead)
        if SURE_SUM.fullmatch(row.label):
            row.take_for("total", is_sure=is_foreign or is_bare or self._sums.summed(row, amounts) >= 1)
        elif is_foreign or is_bare or not has_key or lead == lead_above:
            is_plain = bool(ONLY_SUM_WORD.fullmatch(row.label))
            if self._sums.summed(row, amounts) >= (1 if is_foreign or is_bare else 2):
                above = self._rows.above(row)
                stands_apart = is_bare or bool(above and "total" in (above.verdict, above.doubt))
                is_sure = is_foreign or (not has_key and (stands_apart or self._sums.sums_up_twice(row, amounts, 2)))
                row.take_for("total", is_sure=is_sure)
            elif is_foreign and (is_plain or is_bare):
                row.verdict = "total"
            elif amounts and is_plain + is_bare + usual.has_other_cells(row) >= 2:
                row.doubt = "total"
            elif is_bare and amounts and lead == lead_above and ONLY_SUM_WORD.fullmatch(row.label.replace(lead, "")):
                row.doubt = "total"  # as in: 4100 | Total 4100 | 75.00

    def _judge_wordless(self, row: JudgedRow, amounts: Sequence[int], lead_above: str) -> None:
        """In place of a key, it may have stars, the number of records, or a mark such as 9999."""
        usual, lead = self._usual, row.cells[self._usual.lead]
        if lead and not lead.strip("*"):
            row.verdict = "total" * (self._sums.summed(row, amounts) >= 1)
        elif row.at_end and lead.isdecimal() and (usual.is_bare(row) or usual.has_other_cells(row)):
            count = self._sums.summed(row, self._sums.large(row, [place for place in amounts if place != usual.lead]))
            is_count = lead == str(count)
            is_next_key = lead_above.isdecimal() and lead.lstrip("0") == str(int(lead_above[:20]) + 1)
            if count >= 2 and (is_count or not is_next_key):
                is_no_key = lead == lead_above or not usual.lead_look.knows(lead)
                row.take_for("total", is_sure=is_count and is_no_key)

    def _judge_other_words(self, row: JudgedRow, amounts: Sequence[int], at: int, *, is_foreign: bool) -> None:
        """The word in column `at` may mean a sum in a language that we do not know."""
        usual, lead, is_bare = self._usual, row.cells[self._usual.lead], self._is_bare(row)
        if lead and not lead.strip("*"):
            row.verdict = "total" * (self._sums.summed(row, amounts) >= 1)
        elif is_foreign and is_bare:
            if (count := self._sums.summed(row, amounts)) >= 2:
                row.take_for("total", is_sure=count > 2 or any(has_many_digits(row.cells[p]) for p in amounts))
            elif amounts and row.in_tail and not is_remark(row, usual):
                row.doubt = "total"
        elif at == usual.lead and is_bare and row.in_tail:
            row.doubt = "total" * (self._sums.summed(row, amounts) >= 3)
        elif not lead and is_bare and amounts and (row.in_tail or BALANCE.search(row.cells[at])):
            is_sum = self._sums.summed(row, self._sums.large(row, amounts)) >= 2
            is_balance = bool(BALANCE.search(row.cells[at]))
            if is_sum or (is_balance and row.in_tail and usual.lacking(row) > 1):
                row.take_for("total", is_sure=is_sum and is_balance)
        elif at == usual.lead and row.at_end and not usual.lead_look.knows(lead):
            large = self._sums.large(row, amounts)
            is_long_sum = self._sums.summed(row, [place for place in large if has_many_digits(row.cells[place])]) >= 3
            above = [other for other in self._rows.first if other.row < row.row and not other.verdict]
            lacks_a_cell = any(not cell and all(it.cells[p] for it in above) for p, cell in enumerate(row.cells))
            is_bare_sum = lacks_a_cell and self._sums.summed(row, large) >= 3
            row.doubt = "total" * (is_long_sum or is_bare_sum or self._sums.sums_up_twice(row, large, 3))

    def _is_bare(self, row: JudgedRow) -> bool:
        return self._usual.is_bare(row) or not any(look.texts for look in self._usual.looks)


def _is_statistic_of(group: str, label: str) -> bool:
    """As Excel labels it: North Average, North Count."""
    name, _, word = label.rpartition(" ")
    return bool(group) and name == group and bool(AVERAGE.fullmatch(word) or word == "Count")


def _is_label_too(row: JudgedRow, place: int) -> bool:
    """As in: Grand Total | Total | 65.75."""
    text = row.cells[place]
    return bool(NOTE.fullmatch(text) or (SURE_SUM.fullmatch(row.label) and ONLY_SUM_WORD.fullmatch(text)))
