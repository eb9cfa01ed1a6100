"""The source's own rows, and what tells one from another from run to run."""

from collections.abc import Sequence
from dataclasses import dataclass

from deltadesk.core.audit.naming import with_sensitive
from deltadesk.core.config.names import fold
from deltadesk.core.engine.dataset import Dataset, Table
from deltadesk.core.pipelines.model import Pipeline
from deltadesk.core.sources.corrections import cells_as_text


@dataclass(frozen=True)
class SourceRows:
    dataset: Dataset  # as it was read
    key: tuple[str, ...]  # the top-level fields that should identify a record
    ignored: frozenset[str]  # folded; they may change in every export
    sensitive: tuple[str, ...]

    @property
    def handle(self) -> str:
        """SQL for the key of a top-level row, which is null if it is blank."""
        top = self.dataset.top
        blank = ",".join(["null"] * len(self.key))
        return f"nullif({cells_as_text(top, self.key)}, '{blank}')" if self.key else "NULL::VARCHAR"

    @property
    def row_hash(self) -> str:
        top = self.dataset.top
        return f"md5({cells_as_text(top, sorted(self.lasting_fields(top), key=fold))})"

    def lasting_fields(self, table: Table) -> list[str]:
        return [column.name for column in table.columns if fold(column.name) not in self.ignored]


def source_rows(pipeline: Pipeline, source: Dataset, accepted: Dataset | None, sensitive: Sequence[str]) -> SourceRows:
    def in_source(name: str) -> str:
        """A rename keeps a column's `sql`, and a field that is cleaned in place keeps its name."""
        later = accepted and accepted.top.find(name)
        found = next((c for c in source.top.columns if later and c.sql == later.sql), None) or source.top.find(name)
        return found.name if found else ""

    # Rows that become one record share its key.
    grouped = any(step.kind == "hierarchy" for step in pipeline.transforms)
    cache_key = pipeline.cache.key if pipeline.cache and not grouped else []
    candidates = (tuple(map(in_source, names)) for names in (cache_key, pipeline.source.audit.log_keys or []))
    key = next((names for names in candidates if names and all(names)), ())
    ignored = frozenset(fold(in_source(name)) for name in (pipeline.cache.ignore if pipeline.cache else ()))
    later = (c for table in (accepted or source).top.walk() for c in table.columns)
    marked = {column.sql for column in later if column.sensitive}
    masked = source.top.map(lambda table: with_sensitive(table, sensitive))
    hidden = (c.name for table in masked.walk() for c in table.columns if c.sensitive or c.sql in marked)
    return SourceRows(source, tuple(sorted(key, key=fold)), ignored, tuple(hidden))
