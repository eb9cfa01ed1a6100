"""What the steward has decided about a plan so far."""

from dataclasses import dataclass, field

from deltadesk.core.api.listing import Row
from deltadesk.core.api.review import Reach
from deltadesk.core.requests import ApplyRequest
from deltadesk.core.results import Synced


@dataclass
class Decision:
    left_out: set[str] = field(default_factory=set)  # keys
    left_out_deletes: set[str] = field(default_factory=set)  # those of them that are deletes
    without_deletes: bool = False
    fields: set[str] = field(default_factory=set)  # left out
    findings: set[str] = field(default_factory=set)  # left out
    reach: Reach | None = field(default_factory=Reach)  # the records that those two touch; None until it is known
    accepted: set[str] = field(default_factory=set)  # findings
    normal: set[str] = field(default_factory=set)
    note: str = ""

    def request(self, run: int) -> ApplyRequest:
        keys, fields, findings, normal = map(frozenset, (self.left_out, self.fields, self.findings, self.normal))
        return ApplyRequest(run, self.note, keys, self.without_deletes, fields, findings, normal)

    def leaves_out(self, change: Row) -> bool:
        return change.key in self.left_out or self.leaves_out_with_others(change)

    def leaves_out_with_others(self, change: Row) -> bool:
        return change.key in (self.reach or Reach()).whole or (self.without_deletes and change.operation == "delete")

    def leaves_out_part(self, change: Row) -> bool:
        return change.key in (self.reach or Reach()).in_part

    def count_left_out(self, planned: Synced) -> int:
        reach = self.reach or Reach()
        whole = len(self.left_out | reach.whole)
        if not self.without_deletes:
            return whole
        return planned.deletes.successful + whole - len(self.left_out_deletes | reach.deletes)

    def count_in_part(self) -> int:
        return len((self.reach or Reach()).in_part - self.left_out)

    def mark(self, keys: set[str], deletes: set[str], *, leave_out: bool) -> None:
        if leave_out:
            self.left_out |= keys
            self.left_out_deletes |= deletes
        else:
            self.left_out -= keys
            self.left_out_deletes -= deletes

    def put_all_back(self) -> None:
        for chosen in (self.left_out, self.left_out_deletes, self.fields, self.findings):
            chosen.clear()
        self.without_deletes = False
