"""What a set of changes means. The detectors take turns, and each sees what those before it left unexplained."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from deltadesk.core.cache.encoding import cell_at, split
from deltadesk.core.cache.objects import ObjectState
from deltadesk.core.cache.plan import REAL
from deltadesk.core.engine.dataset import Table
from deltadesk.core.engine.engine import Engine
from deltadesk.core.findings.damaged_values import (
    LOOKS_DAMAGED,
    MARKED,
    MAY_BE_RELATED,
    OTHER_KIND,
    RELATED,
    cut_text,
    damaged_values,
    other_encoding,
)
from deltadesk.core.findings.keys import new_keys, rekeyed_pairs
from deltadesk.core.findings.misplaced_values import misplaced_values
from deltadesk.core.findings.pairs import LEAPS, Found, Pairs
from deltadesk.core.findings.routine import respelt, routine_findings
from deltadesk.core.findings.source import SourceValues
from deltadesk.core.results import Finding

_NONE_REKEYED = "(SELECT 0::BIGINT AS position, '' AS before, '' AS after WHERE false)"


class _OutOfTurn(Exception):
    """Only the run's own thread may fetch its records."""


@dataclass(frozen=True)
class Detection:
    pairs: Pairs
    source: SourceValues
    operations: dict[str, int]
    found: list[Found]

    def positions(self, kind: str, field: str) -> str | None:
        """A query for the changes to a field that a finding about their number counts."""
        pairs = self.pairs
        slot = next((slot for slot in pairs.changed if pairs.name(slot) == field), None)
        if slot is None:
            return None
        if kind == "many_leapt":
            return f"SELECT position FROM {pairs.claim([slot], LEAPS).table}"
        if kind == "many_replaced":
            return " UNION ".join(one.positions for one in self.replacing(field)) or None
        if kind in ("emptied", "many_emptied"):
            return pairs.positions(slot, "new IS NULL")
        explained = _positions_of(self.explaining(field))
        return pairs.positions(slot, f"new IS NOT NULL AND position NOT IN ({explained})")

    def explaining(self, field: str) -> list[Found]:
        return [one for one in self.found if one.explains and field in one.finding.fields]

    def replacing(self, field: str) -> list[Found]:
        return [one for one in self.explaining(field) if one.finding.kind in ("replaced", "moved", "shifted")]


def detect(
    engine: Engine,
    changes: str,
    state: ObjectState,
    records: Callable[[], Table] | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> Detection:
    """`records` gives the run's accepted ones. `progress` gets the share of the detectors that have had their turn."""
    operations = dict(engine.rows(f"SELECT operation::VARCHAR, count(*) FROM {changes} WHERE {REAL} GROUP BY ALL"))
    rekeyed = rekeyed_pairs(engine, changes, state) if {"insert", "delete"} <= operations.keys() else None
    pairs = Pairs(engine, changes, state, rekeyed or _NONE_REKEYED, LOOKS_DAMAGED)
    source, found = SourceValues(engine, records), list[Found]()
    if pairs.changed:
        found = _take_turns(pairs, source, progress)
    if rekeyed:
        of_keys = [one for one in found if state.slot(one.finding.field or "") in pairs.key_slots]
        found = [_with_deletes(one, rekeyed) if one in of_keys else one for one in found]
        found += new_keys(engine, rekeyed, state, _positions_of(of_keys))
    return Detection(pairs, source, operations, found)


def _take_turns(pairs: Pairs, source: SourceValues, progress: Callable[[float], None]) -> list[Found]:
    """On most days the first detectors claim nothing, so the later ones start at once, on a copy and another core."""

    def not_yet() -> Table:
        raise _OutOfTurn

    def ahead(engine: Engine) -> tuple[Pairs, list[Found]]:
        copied = pairs.copied(engine)
        return copied, list(_later_turns(copied, SourceValues(engine, source.records and not_yet)))

    with pairs.engine.meanwhile(ahead) as later:
        found = [*other_encoding(pairs), *damaged_values(pairs, source, MARKED), *misplaced_values(pairs, source)]
        progress(0.5)
        if not pairs.engine.count(pairs.table, "claimed"):
            with suppress(_OutOfTurn):
                copied, others = later.result()
                pairs.table = copied.table
                return found + others
    return [*found, *_later_turns(pairs, source)]


def _later_turns(pairs: Pairs, source: SourceValues) -> Iterator[Found]:
    may_be_related = pairs.any(MAY_BE_RELATED)
    yield from damaged_values(pairs, source, RELATED) if may_be_related else ()
    yield from cut_text(pairs, source)
    yield from respelt(pairs)
    yield from damaged_values(pairs, source, OTHER_KIND) if may_be_related else ()
    yield from routine_findings(pairs)


def _positions_of(found: Iterable[Found]) -> str:
    return " UNION ALL ".join(["SELECT -1", *(one.positions for one in found)])


def _with_deletes(found: Found, rekeyed: str) -> Found:
    """A damaged key is a delete and an insert, which stand or fall together."""
    deletes = f"SELECT old_position FROM {rekeyed} WHERE position IN ({found.positions})"
    return Found(replace(found.finding, fields=()), f"{found.positions} UNION ALL {deletes}")


def records_of(engine: Engine, changes: str, state: ObjectState, finding: Finding) -> str:
    """A table (key) of a finding's records among the changes of a plan or a commit."""
    place, field = int(finding.id.rpartition("/")[2]), finding.field or ""
    slot = state.slot(field if state.slot(field) is not None else field.partition(".")[0])
    before, after = (cell_at(split(side), slot or 0) for side in ("before", "after"))
    where = {
        "many_deleted": "operation = 'delete'",
        "many_new": "operation = 'insert'",
        "group_gone": f"operation = 'delete' AND {before} IN (SELECT {before} FROM {changes} WHERE position = {place})",
        "broken_off": f"position = {place}",
        "old_export": "true",
        "older_file": "true",
    }.get(finding.kind)
    if where is None:
        detection = detect(engine, changes, state)
        own = next((one.positions for one in detection.found if _same_cause(one.finding, finding)), None)
        if not own and (finding.kind == "emptied" or finding.kind.startswith("many_")):
            own = detection.positions(finding.kind, field)
        # Where a part of the plan was left out, the changes to the finding's field are the nearest.
        nearest = f"operation = 'update' AND {before} IS DISTINCT FROM {after}" if field else "operation <> 'update'"
        where = f"position IN ({own})" if own else nearest
    return engine.table(f"SELECT key FROM {changes} WHERE {REAL} AND {where}")


def _same_cause(one: Finding, other: Finding) -> bool:
    """Whether a value was filled down or merely replaced, only the source could tell."""
    return one.id.replace("filled_down/", "replaced/", 1) == other.id.replace("filled_down/", "replaced/", 1)
