"""Whether a row's amounts are the sums, or the averages, of records above it."""

import math
import re
from collections.abc import Callable, Iterator, Sequence

from deltadesk.core.sources.files.looks import Look
from deltadesk.core.sources.files.non_records.rows import JudgedRow, Rows

_MOST_SUMS = 5
_MOST_SUMS_BY_GROUP = 2
_MOST_GROUPS = 50
_NEGATIVE = re.compile(r"^[^0-9]*[-(]|-$")
_SELDOM_BY_CHANCE = 4  # digits of a sum

# From an amount, the step of its last digit, and the sum and count of some records to how far it is off, past rounding.
Miss = Callable[[float, float, float, int], float]


class Sums:
    def __init__(self, rows: Rows, looks: Sequence[Look]) -> None:
        self._rows, self._looks = rows, looks
        self._columns: dict[tuple[int, str, int | None], _RunningSum] = {}

    def summed(self, row: JudgedRow, places: Sequence[int], by: Sequence[int] = ()) -> int:
        """The most records that one of these cells is the sum of. A new name in a column of `by` starts a group."""
        return self._most(row, places, by, _misses_sum)

    def averaged(self, row: JudgedRow, places: Sequence[int]) -> int:
        return self._most(row, places, (), _misses_average)

    def sums_up_all_beneath(self, row: JudgedRow, places: Sequence[int]) -> bool:
        """Some reports start with their total."""
        last = self._rows.last[-1:]
        return any(
            self._column(place, mark, None).is_sum_down_to(row, end)
            for end in last
            for place in places[-_MOST_SUMS:]
            for mark in self._marks(row, place)
        )

    def sums_up_twice(self, row: JudgedRow, places: Sequence[int], least: int) -> bool:
        """In two columns that differ."""
        return len({row.cells[place] for place in places[-_MOST_SUMS:] if self.summed(row, [place]) >= least}) > 1

    def large(self, row: JudgedRow, places: Sequence[int], above: Sequence[JudgedRow] | None = None) -> list[int]:
        """Where it could be the sum of all above it. Asking that of the fetched rows spares a pass over the table."""
        if above is None:
            above = [other for other in self._rows if other.row < row.row and not (other.verdict or other.doubt)]
        is_small = len(self._rows.fetched) * 2 >= row.row

        def may_be_sum(amount: str, others: list[str]) -> bool:
            if is_small and any(map(_NEGATIVE.search, others)):
                return True
            return any(_size(amount, m) * 1.001 >= sum(_size(it, m) for it in others) > 0 for m in _marks_in(amount))

        return [p for p in places[-_MOST_SUMS:] if may_be_sum(row.cells[p], [other.cells[p] for other in above])]

    def _most(self, row: JudgedRow, places: Sequence[int], by: Sequence[int], miss: Miss) -> int:
        """Each column, mark and grouping takes a pass over the table."""
        tried = [(place, None) for place in places[-_MOST_SUMS:]]
        grouped = [(place, group) for group in by for place in places[-_MOST_SUMS_BY_GROUP:]]
        most = 0
        for key in ((place, mark, group) for place, group in (*tried, *grouped) for mark in self._marks(row, place)):
            if (most := max(most, self._column(*key).records_behind(row, miss))) > 2:
                break
        return most

    def _column(self, place: int, mark: str, group: int | None) -> "_RunningSum":
        if (key := (place, mark, group)) not in self._columns:
            self._columns[key] = _RunningSum(self._rows, *key)
        return self._columns[key]

    def _marks(self, row: JudgedRow, place: int) -> str:
        """Whole numbers read the same with either."""
        amount, look = row.cells[place], self._looks[place]
        return _marks_in(amount) if any(mark in amount or look.has(mark) for mark in ".,") else "."


def has_many_digits(amount: str) -> bool:
    return len(re.sub(r"\D", "", amount).strip("0")) >= _SELDOM_BY_CHANCE


def _misses_sum(amount: float, step: float, total: float, count: int) -> float:
    """A spreadsheet adds fractions before it rounds them for show, so a long sum may be off by a cent or two."""
    is_long = step < 1 and abs(amount) >= step * 10 ** (_SELDOM_BY_CHANCE - 1)
    return abs(total - amount) - step * math.sqrt(count) * (is_long and count > 1)


def _misses_average(amount: float, step: float, total: float, count: int) -> float:
    return abs(total - amount * count) - step / 2 * count


def _marks_in(amount: str) -> str:
    """Those that may be its decimal mark."""
    return "".join(re.findall(r"([.,])\d{1,2}\D*$", amount)) or ".,"


def _size(amount: str, mark: str) -> float:
    whole, _, fraction = re.sub(f"[^0-9{mark}]", "", amount).partition(mark)
    return float(f"0{whole}.{fraction.replace(mark, '')}")


class _RunningSum:
    """Of a column, read with one decimal mark. It starts anew at each new name in the column `group`, if given."""

    def __init__(self, rows: Rows, place: int, mark: str, group: int | None) -> None:
        rows.need_all()
        text = rows.texts[place]
        digits = f"replace(regexp_replace({text}, '[^0-9{mark}]', '', 'g'), ',', '.')"
        amount = f"try_cast({digits} AS DECIMAL(30, 8)) * if(contains({text}, '-') OR contains({text}, '('), -1, 1)"
        amounts, partition = f"SELECT _row, {amount} AS amount FROM {rows.table.relation}", ""
        if group is not None:
            name, partition = rows.texts[group], "PARTITION BY part"
            amounts = f"""
                SELECT _row, amount, count(*) FILTER (is_new) OVER (ORDER BY _row) AS part FROM (
                    SELECT _row, {amount} AS amount, {name} <> lag({name} IGNORE NULLS) OVER (ORDER BY _row) AS is_new
                    FROM {rows.table.relation})"""
        found = rows.engine.rows(f"""
            SELECT _row, amount::DOUBLE, coalesce(sum(amount) OVER above, 0)::DOUBLE, count(amount) OVER above
            FROM ({amounts})
            WINDOW above AS ({partition} ORDER BY _row ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
            QUALIFY _row IN (FROM {rows.engine.load_numbers(rows.fetched, "_row")})
        """)
        self._place, self._mark = place, mark
        self._left_out = rows.left_out if group is None else []
        self._running = {row: rest for row, *rest in found}
        self._apart = 0.0, 0  # the sum and the count of the amounts in rows that are no records
        self._starts = [(0.0, 0)]  # the same of the records above each such row

    def records_behind(self, row: JudgedRow, miss: Miss) -> int:
        """Counted from the start, or from a row that is no record. 0 if its amount fits no such records."""
        if not (amount := self._running[row.row][0]):
            return 0
        step = 0.1 ** len(re.sub(r"\D", "", row.cells[self._place].partition(self._mark)[2]))
        # A spreadsheet adds in floating point, so its sum is exact only to about 15 digits.
        noise = (abs(self._running[row.row][1]) + abs(amount)) * 1e-12 + 1e-7
        spans = ((total, count) for total, count in self._spans(row) if count > 0)
        return max((count for total, count in spans if miss(amount, step, total, count) <= noise), default=0)

    def is_sum_down_to(self, row: JudgedRow, end: JudgedRow) -> bool:
        """Of several rows after it."""
        (amount, start, skipped), (last, total, count) = self._running[row.row], self._running[end.row]
        return bool(amount) and count - skipped > 1 and math.isclose(total + (last or 0) - start - amount, amount)

    def _spans(self, row: JudgedRow) -> Iterator[tuple[float, int]]:
        for earlier in self._left_out[len(self._starts) - 1 :]:
            self._starts.append(self._above(earlier))
            if (amount := self._running[earlier.row][0]) is not None:
                self._apart = self._apart[0] + amount, self._apart[1] + 1
        total, count = self._above(row)
        return ((total - start, count - skipped) for start, skipped in (self._starts[0], *self._starts[-_MOST_GROUPS:]))

    def _above(self, row: JudgedRow) -> tuple[float, int]:
        _, total, count = self._running[row.row]
        return total - self._apart[0], count - self._apart[1]
