"""Giving each row that is no record its verdict. The steward's settings come before all signs."""

from collections.abc import Sequence

from deltadesk.core.sources.files.looks import is_rule
from deltadesk.core.sources.files.non_records.headers import judge_header_again, judge_labels, judge_other_table
from deltadesk.core.sources.files.non_records.notes import (
    is_remark,
    join_what_follows,
    judge_count,
    judge_full_footer,
    judge_note,
)
from deltadesk.core.sources.files.non_records.rows import JudgedRow, Rows
from deltadesk.core.sources.files.non_records.suspects import by_position, stands_out
from deltadesk.core.sources.files.non_records.totals import Totals
from deltadesk.core.sources.files.non_records.usual import UsualRecord
from deltadesk.core.sources.files.shape import TabularSource, is_among


class Judge:
    def __init__(self, rows: Rows, source: TabularSource, *, whole: bool) -> None:
        """`whole` says that the table's last row is the source's."""
        self._rows, self._source = rows, source
        rows.fetch_ends(source.footer_rows or 0, whole=whole)
        self._usual = UsualRecord.among(rows)
        self._totals = Totals(rows, self._usual)
        self.end: int | None = None  # the first row of all that follows the table
        self.footer_like_records: list[JudgedRow] = []

    def judge(self) -> None:
        rows, usual = self._rows, self._usual
        suspect = stands_out(rows, usual, self._source, self._totals.unlabelled.conditions())
        rows.skipping.assume("The first rows look different.", lambda: by_position(suspect, rows))
        rows.fetch_around(suspect)
        self._mark_the_end()
        judge_labels(rows, usual)
        for row in rows:
            self._judge(row)
            if row.verdict or row.doubt:
                rows.left_out.append(row)
        self._totals.unlabelled.settle()
        labels = "\n".join({row.label for row in rows.left_out if row.verdict == "total"})
        for row in reversed(list(rows)):
            if row.doubt == "note" and row.texts[0] in labels:
                row.take_for("note", is_sure=True)  # It heads the group whose total has its name.
            if not self._is_kept(row):
                join_what_follows(row, rows, usual)
        self._leave_out_footer(rows.last[::-1][: self._source.footer_rows or 0])
        if self.end:
            rows.need_all()

    def _mark_the_end(self) -> None:
        usual, look = self._usual, self._usual.lead_look
        for row in reversed(self._rows.last):
            row.at_end, lead = True, row.cells[usual.lead]
            is_odd = look.holds_codes and look.is_foreign(lead) and usual.is_bare(row)
            if lead and not (is_odd or usual.is_sparse(row) or row.label or is_remark(row, usual)):
                return
            row.in_tail = True

    def _judge(self, row: JudgedRow) -> None:
        source, rows, usual = self._source, self._rows, self._usual
        if self.end is None and source.end_row and is_among(row.cells, [source.end_row]):
            self.end = row.row
        if self.end is not None:
            row.take_for("table", is_sure=True)
        elif not row.texts or self._is_kept(row):
            row.verdict = row.doubt = ""
        elif is_among(row.cells, source.skip_rows):
            row.take_for("chosen", is_sure=True)
        elif is_rule(row.cells):
            row.verdict = "rule"
        elif rows.is_header(row):
            judge_header_again(row, rows, usual, source.repeated_header)
        elif not (row.verdict or row.doubt or row.broken or (row.at_end and source.footer_rows == 0)):
            self._judge_by_signs(row)

    def _judge_by_signs(self, row: JudgedRow) -> None:
        judge_other_table(row, self._rows, self._usual)
        if row.verdict:
            self.end = row.row
        elif not row.doubt:
            self._totals.judge(row)
        if not (row.verdict or row.doubt):
            judge_note(row, self._rows, self._usual)
        if not row.verdict and row.doubt != "table":
            judge_count(row, self._rows, self._usual)
        if not (row.verdict or row.doubt):
            judge_full_footer(row, self._rows, self._usual)

    def _is_kept(self, row: JudgedRow) -> bool:
        return is_among(row.cells, self._source.keep_rows)

    def _leave_out_footer(self, footer: Sequence[JudgedRow]) -> None:
        for row in footer:
            if self._is_kept(row):
                continue
            if not row.verdict and row.doubt != "total":
                self.footer_like_records.append(row)
            row.take_for(row.verdict or "footer", is_sure=True)
