"""What a run masked in its rejects, and enough of their structure to mask what is marked as sensitive only later."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Self

from deltadesk.core.audit.context import RunContext
from deltadesk.core.audit.naming import masked_fields
from deltadesk.core.config.names import fold
from deltadesk.core.engine.cell_sql import cell_of, value_kind
from deltadesk.core.engine.dataset import Table
from deltadesk.core.runs.source_rows import SourceRows


@dataclass(frozen=True)
class Masks:
    """All names but those of transaction types are folded."""

    marked: Sequence[str] = ()  # the names that the run knew as sensitive
    masked: Sequence[str] = ()  # the source's fields that it masked for them
    nested: Sequence[str] = ()  # the source's fields that hold objects
    holders: dict[str, Sequence[str]] = field(default_factory=dict)  # for each child type, the fields that it is within
    fields: dict[str, Sequence[str]] = field(default_factory=dict)  # for each child type, its own

    @classmethod
    def of(cls, run: RunContext, rows: SourceRows, rejected: str) -> Self:
        """`rejected` is a relation (source_root)."""
        top = rows.dataset.top
        nested = (
            fold(column.name)
            for table in top.walk()
            for column in table.columns
            if value_kind(column.type) == "mixed"
            and run.engine.count(
                f"{table.relation} SEMI JOIN {rejected} ON _root = source_root",
                f"contains({cell_of(column.sql, column.type)}, '{{')",
            )
        )
        return cls(
            sorted(masked_fields(run.sensitive)),
            list(map(fold, rows.sensitive)),
            list(nested),
            dict(_holders(top)),
            {table.type: [fold(column.name) for column in table.columns] for table in top.walk() if table is not top},
        )

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def to_json(self) -> str:
        return json.dumps({name: value for name, value in asdict(self).items() if value})

    def lack(self, sensitive: frozenset[str]) -> bool:
        return not sensitive.issubset(self.marked)

    def source_fields(self, sensitive: frozenset[str]) -> frozenset[str]:
        """Those to mask, now that these names are sensitive. A new name may be that of a part of any nested value."""
        children = (self.fields[child] for child, within in self.holders.items() if sensitive.intersection(within))
        return sensitive.union(self.masked, self.nested if self.lack(sensitive) else (), *children)


def _holders(table: Table, *within: str) -> Iterator[tuple[str, Sequence[str]]]:
    for child in table.children:
        yield child.type, [*within, fold(child.field)]
        yield from _holders(child, *within, fold(child.field))
