"""Totals and subtotals, and the sums that prove them."""

import re
from collections.abc import Sequence

from deltadesk.core.sources.files.looks import is_value, is_word
from deltadesk.core.sources.files.non_records.notes import is_remark
from deltadesk.core.sources.files.non_records.rows import JudgedRow, Rows
from deltadesk.core.sources.files.non_records.usual import UsualRecord
from deltadesk.core.sources.files.non_records.wording import BALANCE, NOTE, ONLY_SUM_WORD, STATISTIC, SURE_SUM

_MOST_SUMS = 5
_MOST_GROUPS = 50
_NEGATIVE = re.compile(r"^[^0-9]*[-(]|-$")
_SELDOM_BY_CHANCE = 4  # digits of a sum


class Totals:
    def __init__(self, rows: Rows, usual: UsualRecord) -> None:
        self._rows, self._usual = rows, usual
        self._sums: dict[tuple[int, str], _Sums] = {}

    def judge(self, row: JudgedRow) -> None:
        """Beside its label, a total has only amounts, and perhaps the names of the group above it."""
        rows, usual = self._rows, self._usual
        if len(usual.looks) < 2:
            return
        if (previous := rows.above(row)) and previous.verdict == "total" and STATISTIC.fullmatch(row.cells[usual.lead]):
            row.verdict = "total"
            return
        group = above.cells if (above := rows.record_above(row)) else [""] * len(row.cells)
        words = [place for place in row.places if is_word(row.cells[place])]
        at = row.cells.index(row.label) if row.label else next(iter(words), -1)
        own = (p for p in row.places if p != at and row.cells[p] != group[p] and not NOTE.fullmatch(row.cells[p]))
        has_own_cells = any(p in words or (p < at and is_value(row.cells[p])) for p in own)
        if has_own_cells and not row.label:
            return
        amounts = [place for place in row.places if place > at and is_value(row.cells[place])]
        is_foreign = at >= 0 and usual.looks[at].holds_codes and usual.looks[at].is_foreign(row.cells[at])
        if has_own_cells:
            if is_foreign and self._summed(row, amounts) >= 2:  # as in: Total | 4 customers | 65.75
                row.verdict = "total"
        elif row.label:
            self._judge_labelled(row, amounts, group[usual.lead], is_foreign=is_foreign)
        elif at < 0:
            self._judge_wordless(row, amounts, group[usual.lead])
        else:
            self._judge_other_words(row, amounts, at, is_foreign=is_foreign)

    def _judge_labelled(self, row: JudgedRow, amounts: Sequence[int], lead_above: str, *, is_foreign: bool) -> None:
        usual, lead, is_bare = self._usual, row.cells[self._usual.lead], self._is_bare(row)
        has_key = usual.lead_look.knows(lead)
        if SURE_SUM.fullmatch(row.label):
            row.take_for("total", is_sure=is_foreign or is_bare or self._summed(row, amounts) >= 1)
        elif is_foreign or is_bare or not has_key or lead == lead_above:
            is_plain = bool(ONLY_SUM_WORD.fullmatch(row.label))
            if self._summed(row, amounts) >= (1 if is_foreign or is_bare else 2):
                is_sure = is_foreign or (not has_key and (is_bare or self._sums_up_twice(row, amounts, 2)))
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
        if not lead.strip("*"):
            row.verdict = "total" * (self._summed(row, amounts) >= (1 if lead else 2))
        elif row.at_end and lead.isdecimal() and (usual.is_bare(row) or usual.has_other_cells(row)):
            count = self._summed(row, self._large(row, [place for place in amounts if place != usual.lead]))
            is_count = lead == str(count)
            is_next_key = lead_above.isdecimal() and lead.lstrip("0") == str(int(lead_above[:20]) + 1)
            if count >= 2 and (is_count or not is_next_key):
                is_no_key = lead == lead_above or not usual.lead_look.knows(lead)
                row.take_for("total", is_sure=is_count and is_no_key)

    def _judge_other_words(self, row: JudgedRow, amounts: Sequence[int], at: int, *, is_foreign: bool) -> None:
        """The word in column `at` may mean a sum in a language that we do not know."""
        usual, lead, is_bare = self._usual, row.cells[self._usual.lead], self._is_bare(row)
        if lead and not lead.strip("*"):
            row.verdict = "total" * (self._summed(row, amounts) >= 1)
        elif is_foreign and is_bare:
            if (count := self._summed(row, amounts)) >= 2:
                row.take_for("total", is_sure=count > 2 or any(_has_many_digits(row.cells[p]) for p in amounts))
            elif amounts and row.in_tail and not is_remark(row, usual):
                row.doubt = "total"
        elif at == usual.lead and is_bare and row.in_tail:
            row.doubt = "total" * (self._summed(row, amounts) >= 3)
        elif not lead and is_bare and row.in_tail and amounts:
            is_sum, is_balance = self._summed(row, self._large(row, amounts)) >= 2, bool(BALANCE.search(row.cells[at]))
            if is_sum or (is_balance and usual.lacking(row) > 1):
                row.take_for("total", is_sure=is_sum and is_balance)
        elif at == usual.lead and row.at_end and not usual.lead_look.knows(lead):
            large = self._large(row, amounts)
            is_long_sum = self._summed(row, [place for place in large if _has_many_digits(row.cells[place])]) >= 3
            row.doubt = "total" * (is_long_sum or self._sums_up_twice(row, large, 3))

    def _is_bare(self, row: JudgedRow) -> bool:
        return self._usual.is_bare(row) or not any(look.texts for look in self._usual.looks)

    def _large(self, row: JudgedRow, places: Sequence[int]) -> list[int]:
        """Where it could be the sum of all above it. Asking that of the fetched rows spares a pass over the table."""
        above = [other for other in self._rows if other.row < row.row and not (other.verdict or other.doubt)]
        is_small = len(self._rows.fetched) * 2 >= row.row

        def may_be_sum(amount: str, others: list[str]) -> bool:
            if is_small and any(map(_NEGATIVE.search, others)):
                return True
            return any(_size(amount, m) * 1.001 >= sum(_size(it, m) for it in others) > 0 for m in _marks_in(amount))

        return [p for p in places[-_MOST_SUMS:] if may_be_sum(row.cells[p], [other.cells[p] for other in above])]

    def _sums_up_twice(self, row: JudgedRow, places: Sequence[int], least: int) -> bool:
        """In two columns that differ."""
        return len({row.cells[place] for place in places[-_MOST_SUMS:] if self._summed(row, [place]) >= least}) > 1

    def _summed(self, row: JudgedRow, places: Sequence[int]) -> int:
        """The most records that one of these cells is the sum of."""
        keys = [(place, mark) for place in places[-_MOST_SUMS:] for mark in ".,"]
        most = 0
        for key in keys:
            if key not in self._sums:
                self._sums[key] = _Sums(self._rows, self._rows.texts[key[0]], key[1])
            if (most := max(most, self._sums[key].records_summed_by(row))) > 2:
                break
        return most


def _has_many_digits(amount: str) -> bool:
    return len(re.sub(r"\D", "", amount).strip("0")) >= _SELDOM_BY_CHANCE


def _marks_in(amount: str) -> str:
    """Those that may be its decimal mark."""
    return "".join(re.findall(r"([.,])\d{1,2}\D*$", amount)) or ".,"


def _size(amount: str, mark: str) -> float:
    whole, _, fraction = re.sub(f"[^0-9{mark}]", "", amount).partition(mark)
    return float(f"0{whole}.{fraction.replace(mark, '')}")


class _Sums:
    """The running sum of a column, read with one decimal mark."""

    def __init__(self, rows: Rows, text: str, mark: str) -> None:
        rows.need_all()
        digits = f"replace(regexp_replace({text}, '[^0-9{mark}]', '', 'g'), ',', '.')"
        amount = f"try_cast({digits} AS DECIMAL(30, 8)) * if(contains({text}, '-') OR contains({text}, '('), -1, 1)"
        wanted = rows.engine.load_lines(map("{}\n".format, rows.fetched), {"_row": "BIGINT"})
        found = rows.engine.rows(f"""
            SELECT _row, amount::DOUBLE, coalesce(sum(amount) OVER above, 0)::DOUBLE, count(amount) OVER above
            FROM (SELECT _row, {amount} AS amount FROM {rows.table.relation})
            WINDOW above AS (ORDER BY _row ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
            QUALIFY _row IN (FROM {wanted})
        """)
        self._left_out = rows.left_out
        self._running = {row: rest for row, *rest in found}
        self._apart = 0.0, 0  # the sum and the count of the amounts in rows that are no records
        self._starts = [(0.0, 0)]  # the same of the records above each such row

    def records_summed_by(self, row: JudgedRow) -> int:
        """Counted from the top, or from a row that is no record. 0 if its amount is no such sum."""
        for earlier in self._left_out[len(self._starts) - 1 :]:
            self._starts.append(self._above(earlier))
            if (amount := self._running[earlier.row][0]) is not None:
                self._apart = self._apart[0] + amount, self._apart[1] + 1
        amount, (total, count) = self._running[row.row][0], self._above(row)
        # A spreadsheet adds in floating point, so its sum is exact only to about 15 digits.
        counts = (
            count - skipped
            for start, skipped in (self._starts[0], *self._starts[-_MOST_GROUPS:])
            if amount and abs(total - start - amount) <= (abs(total) + abs(amount)) * 1e-12 + 1e-7
        )
        return max(counts, default=0)

    def _above(self, row: JudgedRow) -> tuple[float, int]:
        _, total, count = self._running[row.row]
        return total - self._apart[0], count - self._apart[1]
