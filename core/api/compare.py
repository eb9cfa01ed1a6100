"""Comparing two tables. Nothing is stored. A table is given as the plain content of a [source] table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from deltadesk.core.api.base import Access, ApiPart
from deltadesk.core.api.listing import ColumnInfo, Row
from deltadesk.core.api.listings import shows_text
from deltadesk.core.api.sources import source_from
from deltadesk.core.cache.columns import changed_per_field
from deltadesk.core.cache.encoding import cell_at, decode_values, split
from deltadesk.core.cache.record_names import name_fields
from deltadesk.core.compare.differences import Differences, find_differences
from deltadesk.core.compare.matching import Matching, Options, match_columns
from deltadesk.core.compare.shared_lines import without_shared_lines
from deltadesk.core.compare.sides import Side, named_apart, read_side
from deltadesk.core.config.names import fold, name_for_pipeline
from deltadesk.core.engine.engine import Engine
from deltadesk.core.engine.paging import WithOwnEngine
from deltadesk.core.engine.progress import OnProgress, no_progress
from deltadesk.core.engine.sql import literal
from deltadesk.core.errors import DeltaDeskError, SettingError, counted
from deltadesk.core.findings.detecting import detect, records_of
from deltadesk.core.results import Finding
from deltadesk.core.steps.context import RunContext
from deltadesk.core.steps.monitor import Monitor

__all__ = ["ColumnMatch", "Compare", "ComparedRecords", "Comparison", "Monitor", "Options", "Summary", "Tables"]

Settings = Mapping[str, Any]
_OPERATIONS = {"only_left": "delete", "only_right": "insert", "different": "update"}


@dataclass(frozen=True)
class ColumnMatch:
    left: str | None
    right: str | None
    by: str = ""  # name, values or choice
    is_key: bool = False
    ignored: bool = False
    different: int | None = None  # records; None if it was not compared


@dataclass(frozen=True)
class Summary:
    """Each row of a table is only in it, different or the same."""

    left: str
    right: str
    key: tuple[str, ...]
    only_left: int
    only_right: int
    different: int
    same: int
    duplicates: int  # rows, in both tables, whose key is blank or is twice in one of them
    columns: tuple[ColumnMatch, ...]
    findings: tuple[Finding, ...]  # read from left to right
    notes: tuple[str, ...]
    agree: bool

    @property
    def sentence(self) -> str:
        if self.agree:
            return f"{self.left} and {self.right} agree in {counted(self.same, 'record')}."
        return (
            f"{self.different:,} different, {self.only_left:,} only in {self.left}, "
            f"{self.only_right:,} only in {self.right} and {self.same:,} the same."
        )


class Compare(ApiPart):
    def read(self, left: Settings, right: Settings, monitor: Monitor | None = None) -> "Tables":
        """The monitor cancels the reading, and all later work on the tables."""
        return Tables(self._access, (left, right), monitor or Monitor())

    def make_pipeline(self, comparison: "Comparison") -> str:
        """A new pipeline that keeps the right table current, and can read the left one too. Returns its name."""
        from deltadesk.core.api.cache import Cache
        from deltadesk.core.api.pipelines import Pipelines

        pipelines = Pipelines(self._access)
        taken = [*pipelines.names(), *(one.name for one in Cache(self._access).objects())]
        name = name_for_pipeline(comparison.summary.right, taken)
        pipelines.create(name, comparison.as_pipeline(name))
        return name


class Tables(WithOwnEngine):
    """Two tables that have been read, to be compared in one way after another."""

    def __init__(self, access: Access, settings: tuple[Settings, Settings], monitor: Monitor) -> None:
        super().__init__()
        self.settings, self._access, self._monitor = settings, access, monitor
        try:
            with self.working() as engine:
                self._shared = without_shared_lines(settings, [self._run(engine) for _ in settings])
                self.left, self.right = named_apart(*self._shared.sides) if self._shared else self._whole(engine)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def working(self) -> Iterator[Engine]:
        with self._turn() as engine, self._monitor.watching(engine):
            try:
                yield engine
            except Exception:
                self._monitor.check()  # An interrupted statement is no fault.
                raise

    def columns(self, options: Options) -> tuple[ColumnMatch, ...]:
        """How they would be matched, for when `compare` cannot go on."""
        with self.working() as engine:
            matching = match_columns(engine, self.left, self.right, replace(options, key=()))
        return _columns(self.left, self.right, matching, None)

    def compare(self, options: Options) -> "Comparison":
        if not options.tolerance.is_finite() or not 0 <= options.tolerance < 10**15:
            raise SettingError("The difference to allow between numbers must be a number, and not below 0.")
        with self.working() as engine:
            if comparison := self._by_short_cut(engine, options):
                return comparison
            if self._shared:
                (self.left, self.right), self._shared = self._whole(engine), None
            left, right = self.left, self.right
            matching = match_columns(engine, left, right, options)
            if not matching.key:
                what = "No columns tell the records apart in both" if matching.pairs else "No columns match in"
                remedy = "Choose the key." if matching.pairs else "Say which columns belong together."
                raise DeltaDeskError(f"{what} {left.name} and {right.name}.", remedy=remedy)
            found = find_differences(engine, left, right, matching, options)
            # The first rows suggested a key, and the later ones do not bear it out.
            if not options.key and 10 * engine.count(found.duplicates) > left.records + right.records:
                better = match_columns(engine, left, right, options, thorough=True)
                if better.key and better.key != matching.key:
                    matching, found = better, find_differences(engine, left, right, better, options)
            return Comparison(self, self._access, options, found, _summary(engine, left, right, matching, found))

    def _by_short_cut(self, engine: Engine, options: Options) -> "Comparison | None":
        shared, left, right = self._shared, self.left, self.right
        if not shared or not shared.are_current:
            return None
        matching = match_columns(engine, left, right, options)
        # Lines that are written alike agree only where each column is compared with itself.
        if not matching.key or any(pair.left.name != pair.right.name for pair in matching.pairs):
            return None
        with engine.meanwhile(lambda second: shared.hide_nothing(second, matching.key, options)) as is_sound:
            found = find_differences(engine, left, right, matching, options)
            summary = _summary(engine, left, right, matching, found)
            if is_sound.result() and shared.are_current:
                return Comparison(self, self._access, options, found, summary)
        return None

    def _whole(self, engine: Engine) -> tuple[Side, Side]:
        return named_apart(*(self._read(engine, one) for one in self.settings))

    def _run(self, engine: Engine, sensitive: Sequence[str] = ()) -> RunContext:
        return RunContext.new(self._access.environment, engine, monitor=self._monitor, sensitive=sensitive)

    def _read(self, engine: Engine, settings: Settings) -> Side:
        environment, source = self._access.environment, source_from(settings)
        sensitive: list[str] = []
        if name := settings.get("object"):
            from deltadesk.core.policy.sensitive import masked_fields_of

            sensitive += masked_fields_of(environment, name)
            if source.kind == "cache_events":
                from deltadesk.core.sources.cache_events import BEFORE

                sensitive += [BEFORE + field for field in sensitive]
        return read_side(source, self._run(engine, sensitive))


class ComparedRecords:
    """A `Listing`. A row's `detected` is the part that it belongs to, or for a duplicate its place."""

    def __init__(self, working: Callable[[], AbstractContextManager[Engine]], found: Differences, query: str) -> None:
        state, self._working = found.state, working
        names = name_fields(state)
        self.columns = tuple(
            ColumnInfo(f.name, f.kind, f.name in state.key, f.sensitive, f.name in names) for f in state.fields
        )
        with working() as engine:
            self._table = engine.table(query)
            self.total = engine.count(self._table)

    def page(self, offset: int, limit: int) -> list[Row]:
        with self._working() as engine:
            found = engine.rows(f"FROM {self._table} WHERE rowid >= {offset} AND rowid < {offset + limit}")
        slots = range(len(self.columns))
        return [
            Row(str(position), decode_values(data, slots), None if old is None else decode_values(old, slots), label)
            for position, data, old, label in found
        ]

    def close(self) -> None:
        """It lasts as long as its tables do."""


class Comparison:
    def __init__(self, tables: Tables, access: Access, options: Options, found: Differences, summary: Summary) -> None:
        self._tables, self._access, self._options, self._found = tables, access, options, found
        self.summary = summary

    def records(
        self, part: str = "", column: str = "", finding: Finding | None = None, search: str = ""
    ) -> ComparedRecords:
        """`part` is only_left, only_right, different or duplicates. `column` keeps those that differ in it."""
        found, state = self._found, self._found.state

        if part == "duplicates":
            shows = shows_text(state, search, "data")
            query = f"SELECT position, data, NULL, label FROM {found.duplicates} WHERE {shows} ORDER BY position"
            return ComparedRecords(self._tables.working, found, query)
        conditions = [
            shows_text(state, search, "before", "after"),
            f"operation = '{_OPERATIONS[part]}'" if part else "true",
        ]
        if column and (slot := state.slot(column)) is not None:
            old, new = (cell_at(split(side), slot) for side in ("before", "after"))
            conditions.append(f"operation = 'update' AND {old} IS DISTINCT FROM {new}")
        if finding:
            with self._tables.working() as engine:
                conditions.append(f"key IN (FROM {records_of(engine, found.changes, state, finding)})")
        parts = " ".join(f"WHEN '{operation}' THEN {literal(name)}" for name, operation in _OPERATIONS.items())
        query = f"""
            SELECT position, coalesce(after, before), if(after IS NULL, NULL, before),
                   CASE operation {parts} END AS part
            FROM {found.changes} WHERE {" AND ".join(conditions)} ORDER BY part, key, position"""
        return ComparedRecords(self._tables.working, found, query)

    def export(self, path: Path, format: str, progress: OnProgress = no_progress) -> None:
        """Write the change document."""
        from deltadesk.core.reports.change_set import ChangeSet, Wording
        from deltadesk.core.reports.change_workbook import write_changes
        from deltadesk.core.reports.document import local_time

        summary, found, left, right = self.summary, self._found, self.summary.left, self.summary.right
        for settings in self._tables.settings:
            with suppress(OSError):
                if (self._access.folder / Path(settings.get("path", "")).expanduser()).samefile(path.expanduser()):
                    raise SettingError(f"{path.name} is one of the two tables.", remedy="Choose another name.")
        words = Wording(
            new=f"Only in {right}",
            changed="Different",
            deleted=f"Only in {left}",
            unchanged="The same",
            before=f"in {left}",
            after=f"in {right}",
            nothing="No record differs.",
            direction=f"Going from {left} to {right}:",
        )
        with self._tables.working() as engine:
            changes = ChangeSet(
                engine,
                found.changes,
                found.state,
                f"{left} compared with {right}",
                summary.sentence,
                summary.findings,
                local_time(self._access.clock()),
                facts=tuple(self._facts()),
                notes=summary.notes,
                unchanged=summary.same,
                wording=words,
                duplicates=found.duplicates,
            )
            write_changes(changes, path, format, progress)

    def as_pipeline(self, name: str) -> dict[str, Any]:
        columns, state = self.summary.columns, self._found.state
        own = {fold(one.right) for one in columns if one.right}
        renamed = {one.left: one.right for one in columns if one.left and one.right and fold(one.left) not in own}
        source = {**self._tables.settings[1]}
        if renamed:
            source["renamed"] = renamed | source.get("renamed", {})
        cache = {"object": name, "key": [one.right for one in columns if one.is_key]}
        if ignored := [one.right for one in columns if one.right and one.ignored]:
            cache["ignore"] = ignored
        sensitive = [
            one.right for one, field in zip(columns, state.fields, strict=True) if field.sensitive and one.right
        ]
        return ({"sensitive": sensitive} if sensitive else {}) | {"source": source, "cache": cache}

    def _facts(self) -> Iterator[tuple[str, str]]:
        options, columns = self._options, self.summary.columns
        for side in (self._tables.left, self._tables.right):
            yield side.name, f"{counted(side.records, 'record')} from {side.origin.name}"
        if pairs := [f"{c.left} = {c.right}" for c in columns if c.left and c.right and c.left != c.right]:
            yield "Matched columns", ", ".join(pairs)
        ignored = ["capitals"] * options.ignore_case + ["spaces"] * options.ignore_spaces
        ignored += ["leading zeros"] * options.ignore_zeros
        ignored += [f"differences of up to {options.tolerance:f} in numbers"] * bool(options.tolerance)
        if ignored:
            yield "Values that agree", f"They are shown as {self.summary.right} has them."
        if ignored := ignored + [f"the column {one.left or one.right}" for one in columns if one.ignored]:
            yield "Ignored", ", ".join(ignored)


def _columns(
    left: Side, right: Side, matching: Matching, different: Mapping[str, int] | None
) -> tuple[ColumnMatch, ...]:
    """In the order of the fields of the differences."""
    pairs, compared = {column: pair for pair in matching.pairs for column in pair.sides}, set(matching.compared)
    columns = []
    for column in left.table.columns:
        if not (pair := pairs.get(column)):
            columns.append(ColumnMatch(column.name, None, ignored=column in matching.ignored))
            continue
        is_key = pair in matching.key
        records = different.get(column.name, 0) if different is not None and pair in compared else None
        columns.append(
            ColumnMatch(column.name, pair.right.name, pair.by, is_key, not (is_key or pair in compared), records)
        )
    alone = (column for column in right.table.columns if column not in pairs)
    return (*columns, *(ColumnMatch(None, column.name, ignored=column in matching.ignored) for column in alone))


def _summary(engine: Engine, left: Side, right: Side, matching: Matching, found: Differences) -> Summary:
    detection = detect(engine, found.changes, found.state)
    only_left, only_right, different = (detection.operations.get(one, 0) for one in _OPERATIONS.values())
    # A comparison has no guard, so nothing is held and no advice on a run applies.
    findings = sorted(
        (replace(one.finding, holds=False, advice="") for one in detection.found), key=lambda f: -f.records
    )
    columns = _columns(left, right, matching, changed_per_field(engine, found.changes, found.state))
    notes = []
    if duplicates := engine.count(found.duplicates):
        notes.append(
            f"{counted(duplicates, 'row has', 'rows have')} a duplicate or blank key. "
            "Such a row counts as the same if the other table has one just like it."
        )
    lone = [one for one in columns if not (one.ignored or (one.left and one.right))]
    for side, names in ((left, [one.left for one in lone if one.left]), (right, [c.right for c in lone if c.right])):
        if names:
            notes.append(
                f"Not compared, since only {side.name} has {'them' if names[1:] else 'it'}: {', '.join(names)}."
            )
    return Summary(
        left.name,
        right.name,
        found.state.key,
        only_left,
        only_right,
        different,
        same=left.records - only_left - different,
        duplicates=duplicates,
        columns=columns,
        findings=tuple(findings),
        notes=(*notes, *left.warnings, *right.warnings),
        agree=not (only_left or only_right or different or lone),
    )
