"""Skipping the rows that an earlier run saw, with exactly the result of sending them through the steps.

What is stored says: under these assumptions, the raw row with this digest passes without a word and becomes the record
with this fingerprint. That stays true whatever happens to the cache, so no other write has to keep it up to date. A row
is skipped if the detector's memory has that fingerprint today. Whenever more is needed, the run starts over in full.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

import sqlalchemy as sa

from deltadesk.core.cache import detector, reading
from deltadesk.core.cache.detector import MATCHES_NOTHING, Memory
from deltadesk.core.cache.keys import key_of, same_key
from deltadesk.core.cache.objects import CacheObject, find_object
from deltadesk.core.cache.planning import Planned, Unskipped
from deltadesk.core.cache.withheld import load_withheld
from deltadesk.core.config.settings import StepSettings
from deltadesk.core.engine.dataset import SYSTEM_COLUMNS, Dataset, Table
from deltadesk.core.engine.engine import Engine
from deltadesk.core.engine.sql import listed, literal
from deltadesk.core.errors import DeltaDeskError
from deltadesk.core.logs.events import HeldLog
from deltadesk.core.rejects.corrections import in_force, stored_corrections
from deltadesk.core.runs.holding import sends_records
from deltadesk.core.runs.lifecycle import ActiveRun
from deltadesk.core.sources.reading import Read
from deltadesk.core.steps.context import Ledger
from deltadesk.core.steps.problems import Problems
from deltadesk.core.steps.skipping import MET_AN_ERROR, Skipping
from deltadesk.core.steps.summary import references_in
from deltadesk.core.store import parquet_tables
from deltadesk.core.store.store import Write, without_page_cache

LEAST_BYTES = 4_000_000  # Below this, the extra statements cost more than they save.
MOST_UNSEEN = 0.5  # of the rows
_ROW_BY_ROW = ("map", "filter", "validate", "pipeline")
_BITS = 62  # tallies in one stored number
_SETTINGS = "The pipeline's settings have changed."
_NO_ROWS = "No earlier run has left rows to compare with."
_OTHER_WAY = "The rows' way through the steps has changed."


class StartOver(Exception):
    """The text says why the run needs every row after all."""


@dataclass(frozen=True)
class _Stored:
    has_rows: bool = False
    assumed: Sequence[str] = ()
    misses: int = 0  # runs in a row that skipped nothing
    why: str = ""  # the reason why the last of those runs skipped nothing


def with_seen_rows(active: ActiveRun, work: Callable[["SeenRows"], None]) -> None:
    """`work` may be done twice, so it writes nothing before it has called `SeenRows.settle`."""
    run, result, sensitive = active.run, active.result, [*active.run.sensitive]
    seen = SeenRows(active)
    try:
        with seen.loading():
            work(seen)
    except (StartOver, DeltaDeskError) as error:
        if not seen.count or seen.is_settled:
            raise
        seen.log.drop()
        # Which error comes first, and which examples it quotes, can depend on the skipped rows.
        why = str(error) if isinstance(error, StartOver) else MET_AN_ERROR
    else:
        return
    finally:
        seen.log.release()
    active.run, active.result = replace(run, ledger=Ledger(Problems(run.engine)), sensitive=sensitive), result
    active.monitor.steps = active.run.steps
    active.cancel_writes()
    work(SeenRows(active, why))


class SeenRows(Skipping):
    """One attempt of a run. With `why`, it skips nothing."""

    through_the_steps: Callable[[Dataset], Dataset]  # without a trace in the run; set once the source is read

    def __init__(self, active: ActiveRun, why: str = "") -> None:
        self._active, self._engine = active, active.run.engine
        self.log = HeldLog(active.run.log)
        self.is_settled = False
        self._why = ""
        self._is_possible = True
        self._is_large = False
        self._cached, self._stored = self._load()
        self._loaded: Future[tuple[Memory, Memory] | None] | None = None
        self._rows = Memory()  # (key, fingerprint, bits_N…, kind_N…), where the key is a raw row's digest
        self._unchecked: list[tuple[str, Callable[[], object]]] = []
        self._assumed: list[str] = []
        self._digests = self._known = self._given = self._skipped = ""
        self._unskipped: Unskipped | None = None
        self._notes: dict[str, str] = {}  # for each stored column, a query (_row, value)
        self._forgotten: list[str] = []
        self._whole: dict[str, Dataset] = {}
        self._fetched = ""
        active.go_on_with(skipping=self, log=self.log)
        if why:
            self.cannot_skip(why)
        self._check_the_pipeline()
        if not self._stored.has_rows:
            self.log.release()

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Fetches the stored rows and the detector's memory, on the core that opening the source leaves idle."""

        def load(engine: Engine) -> tuple[Memory, Memory] | None:
            store = self._active.environment.store
            with suppress(parquet_tables.Damaged), store.reading() as connection, without_page_cache(connection):
                rows = detector.load_layers(engine, connection, _parquet(self._cached.id))
                return rows, detector.load_memory(engine, connection, self._cached.id)
            return None

        with ExitStack() as held:
            if self._stored.has_rows and not self._why:
                self._loaded = held.enter_context(self._engine.meanwhile(load))
            yield

    def wants_digests(self, size: int) -> bool:
        if size < LEAST_BYTES:
            self.needs_every_row("The source is small.")
        elif self._is_possible:
            self._is_large = True
            self._check_assumptions()
            if not self._stored.has_rows:
                self.cannot_skip(self._stored.why or _NO_ROWS)
        return self._is_large and (not self._why or self._tries_again)

    @property
    def may_skip(self) -> bool:
        self._check_assumptions()
        return not self._why

    def unseen(self, digests: str, ends: int) -> str | None:
        engine, self._digests = self._engine, digests
        if not self.may_skip:
            return None
        if not (loaded := self._loaded and self._loaded.result()) or loaded[0] == Memory():
            self.cannot_skip(_NO_ROWS)  # This run replaces what is damaged.
            return None
        self._rows, memory = loaded
        with self._active.environment.store.reading() as connection:
            marks = reading.marked_keys(engine, connection, self._cached)
            withheld = load_withheld(engine, connection, self._cached)
        # What a person did to a record, or decided about it, is weighed against its row in every run.
        decided = engine.table(f"SELECT key FROM {marks} UNION SELECT key FROM {withheld}")
        self._known = engine.table(f"""
            FROM (SELECT _row, digest AS key FROM {digests}) FULL JOIN {self._rows.relation} USING (key)
        """)
        rows, sound = (f"(FROM {self._known} WHERE _row NOT NULL {more})" for more in ("", "AND fingerprint NOT NULL"))
        picks = [f"(SELECT _row FROM {sound} ORDER BY _row {order} LIMIT {ends})" for order in ("ASC", "DESC")]
        picks += (f"SELECT min(_row) FROM {sound} GROUP BY {c}" for c in self._columns if c.startswith("kind"))
        twins = f"SELECT _row FROM {sound} QUALIFY count(*) OVER (PARTITION BY fingerprint) > 1"
        total, remembered = engine.count(digests), engine.count(memory.relation)
        for anyway in (picks, [*picks, twins]):
            picked = engine.table(" UNION ".join(anyway))
            in_step = self._unmatched_in_step(picked, memory.relation) if not engine.count(decided) else None
            wanted, rest = in_step or self._unmatched(rows, picked, memory.relation, decided)
            if total - engine.count(wanted) == remembered - engine.count(rest):  # No record matched two rows.
                break
        if engine.count(wanted) >= MOST_UNSEEN * total:
            self.cannot_skip("Most of the rows had to be looked at anyway.")
            return None
        self._given = engine.table(f"FROM {rows} SEMI JOIN {wanted} USING (_row)")
        self._skipped = f"(FROM {rows} ANTI JOIN {wanted} USING (_row))"
        self._unskipped = Unskipped(memory, rest, self._cached.version)
        return wanted

    def _unmatched_in_step(self, anyway: str, memory: str) -> tuple[str, str] | None:
        """`_unmatched` without its large join, on a usual day: each record in the memory is of a stored row."""
        engine = self._engine
        loose = engine.table(f"""
            SELECT _row, fingerprint FROM {self._known}
            WHERE _row IS NULL OR fingerprint IS NULL OR _row IN (FROM {anyway})
        """)
        others = f"(SELECT fingerprint FROM {loose} UNION ALL SELECT {MATCHES_NOTHING})"
        rest = engine.table(f"SELECT key, fingerprint FROM {memory} SEMI JOIN {others} USING (fingerprint)")
        # The memory's other fingerprints are digests and all differ. So the rows have the same ones if they have as
        # many, and the two sides cancel out.
        sides = (("+", self._known), ("-", loose), ("-", memory), ("+", rest))
        sums = (f"SELECT {sign}count(fingerprint) n, bit_xor(fingerprint::UHUGEINT) x FROM {of}" for sign, of in sides)
        if any(engine.row(f"SELECT sum(n), bit_xor(x) FROM ({' UNION ALL '.join(sums)})")):
            return None
        return engine.table(f"SELECT _row FROM {loose} WHERE _row NOT NULL"), rest

    def _unmatched(self, rows: str, anyway: str, memory: str, decided: str) -> tuple[str, str]:
        """The rows that are not skipped, and the memory less the records of the others."""
        engine = self._engine
        kept = f"(FROM {memory} SEMI JOIN {decided} USING (key))" if engine.count(decided) else None
        others = f"(FROM {memory} ANTI JOIN {decided} USING (key))" if kept else memory
        apart = engine.table(f"""
            SELECT _row, memory.key, memory.fingerprint
            FROM (SELECT _row, fingerprint FROM {rows} ANTI JOIN {anyway} USING (_row)) now
            FULL JOIN {others} memory USING (fingerprint)
            WHERE _row IS NULL OR memory.key IS NULL
        """)
        rest = f"SELECT key, fingerprint FROM {apart} WHERE _row IS NULL" + (f" UNION ALL FROM {kept}" if kept else "")
        wanted = f"SELECT _row FROM {apart} WHERE _row NOT NULL UNION ALL FROM {anyway}"
        return engine.table(wanted), engine.table(rest)

    def skip(self, fetch: Callable[[str], str]) -> None:
        self._fetch = fetch
        self.count = self._engine.count(self._digests) - self._engine.count(self._given)

    @property
    def unskipped(self) -> Unskipped | None:
        return self._unskipped if self.count else None

    @property
    def remembers(self) -> bool:
        return bool(self._digests) and self._is_possible and (bool(self.count) or self._tries_again)

    def will_run(self, text: str, steps: Iterable[StepSettings]) -> None:
        self.assume(_SETTINGS, lambda: text)
        for step in steps:
            if not all(reference.is_counter for reference in references_in(step.audit.summary)):
                self.needs_every_row(f"The summary of {step.title} lists records.")
            elif hasattr(step, "apply") and step.kind not in _ROW_BY_ROW:
                self.needs_every_row(f"{step.title} looks across rows.")

    def assume(self, otherwise: str, facts: Callable[[], object]) -> None:
        self._unchecked.append((otherwise, facts))
        if self.count or self.remembers:
            self._check_assumptions()

    def cannot_skip(self, why: str) -> None:
        if self.count:
            raise StartOver(why)
        self._why = self._why or why
        self._active.report(why_not_skipped=self._why)
        self.log.release()

    def needs_every_row(self, why: str) -> None:
        if self._is_possible and not self.count:  # A lasting reason replaces one that holds only today.
            self._why, self._is_possible = "", False
        self.cannot_skip(why)

    def needs_rows(self, rows: str, why: str) -> None:
        self._forgotten.append(f"SELECT _row FROM {rows}")
        if self.count and self._engine.count(f"{self._skipped} SEMI JOIN {rows} USING (_row)"):
            self.cannot_skip(why)

    def needs_one_of_each(self, kinds: str) -> None:
        name = f"kind_{len(self._notes)}"
        self._notes[name] = f"SELECT _row, hash(kind) FROM ({kinds})"
        lacking = f"(SELECT {name} FROM {self._skipped} EXCEPT SELECT hash(kind) FROM ({kinds}))"
        if self.count and (name not in self._columns or self._engine.count(lacking)):
            self.cannot_skip(_OTHER_WAY)

    def tally(self, relation: str, conditions: Sequence[str]) -> list[int]:
        counts: list[int] = []
        for start in range(0, len(conditions), _BITS):
            name, some = f"bits_{len(self._notes)}", conditions[start : start + _BITS]
            bits = " | ".join(f"if({condition}, {1 << bit}::BIGINT, 0)" for bit, condition in enumerate(some))
            self._notes[name] = f"SELECT _row, {bits} FROM {relation}"
            if not self.count:
                counts += [0] * len(some)
                continue
            if name not in self._columns:
                self.cannot_skip(_OTHER_WAY)
            counts += self._engine.column(f"""
                SELECT sum(rows * (bits >> bit & 1))
                FROM (SELECT {name} AS bits, count(_row) AS rows FROM {self._known} GROUP BY 1
                      UNION ALL SELECT {name}, -count(*) FROM {self._given} GROUP BY 1),
                     range({len(some)}) places(bit)
                GROUP BY bit ORDER BY bit
            """)
        return counts

    def whole(self, accepted: Dataset) -> Dataset:
        if not self.count:
            return accepted
        if (relation := accepted.top.relation) not in self._whole:
            as_read = self._active.run.ledger.as_read
            assert as_read
            again = self.through_the_steps(Dataset(self._with_skipped(as_read), accepted.origin)).top
            others = f"(SELECT {_selected(again)} FROM {again.relation} SEMI JOIN {self._skipped} USING (_row))"
            both = self._engine.view(f"SELECT {_selected(accepted.top)} FROM {relation} UNION ALL FROM {others}")
            self._whole[relation] = replace(accepted, top=replace(accepted.top, relation=both))
        return self._whole[relation]

    def for_rejects(self, source: Read, planned: Planned) -> Read:
        """A reject is known by its key in the source, unless another row shares it, which a skipped one might."""
        run, engine, written = self._active.run, self._engine, source.as_written
        if not (self.unskipped and run.rejected_count):
            return source
        own = {column.sql for column in written.top.columns}
        keys = planned.rejected_keys
        others = f"(FROM {keys} ANTI JOIN {self.unskipped.rest} USING (key))"
        if (
            all(planned.accepted.top.column(name).sql in own for name in planned.plan.state.key)
            and not (source.corrected and engine.count(f"{keys} SEMI JOIN {source.corrected} USING (_root)"))
            and not engine.count(keys, "key IS NULL")
            and not engine.count(f"{planned.memory.relation} SEMI JOIN {others} USING (key)")
        ):
            return source
        return replace(source, as_written=replace(written, top=self._with_skipped(written.top)))

    def settle(self) -> None:
        """The run will not start over."""
        self.assume(_OTHER_WAY, lambda: [*self._notes])
        if not (self.count or self._why):
            self.cannot_skip("Rows of this kind of source are not compared as they are read.")
        self.is_settled = True
        self.log.release()
        self._active.report(skipped=self.count)

    def remember(self, source: Read, records: Dataset, planned: Planned, engine: Engine) -> list[Write]:
        """What to store for later runs, in any transaction. `records` are those that came into the cache write."""
        stored, packed = self._stored, {}
        if not self._is_large and stored == _Stored():
            return []
        if self.remembers:
            fresh = self._sound_rows(engine, source, records, planned)
            if self.count:
                fresh = self._news(engine.table(fresh))
            packed = detector.pack_layers(engine, self._rows if self.count else Memory(), "", f"({fresh})")
        misses = 0 if self.count else stored.misses + 1
        if self._is_large and (misses or stored.misses):
            facts = self._assumed if self.remembers else self._assumed[:1]  # The first is the settings' digest.
            assumed = f"[{listed(map(literal, facts))}]::VARCHAR[] AS assumed"
            why = literal("" if self.remembers else self._why)
            about = engine.table(f"SELECT {assumed}, {misses} AS misses, {why} AS why")
            packed["/about"] = parquet_tables.pack(engine, about)
        return [partial(_put, planned.plan.object, packed, anew=not self.count)]

    def _check_the_pipeline(self) -> None:
        active, settings = self._active, self._active.pipeline.settings
        cache, state = settings.cache, self._cached.state
        if not (cache and cache.change_detection) or settings.source.incremental:
            self.needs_every_row("The pipeline does not compare the whole source with a cache.")
            return
        if sends_records(settings):
            self.needs_every_row("An output gets the run's own records, and not only changes.")
        if settings.source.attachments:
            self.needs_every_row("The records have attachments.")
        self.will_run(active.pipeline.text, (step for _, step in settings.steps()))
        self.assume("DeltaDesk has been upgraded.", _releases)
        self.assume("The parameters have changed.", lambda: sorted(active.run.parameters.items()))
        self.assume("The corrections have changed.", self._corrections)
        if self._cached.version and not (same_key(cache.key, state.key) and same_key(cache.ignore, state.ignore)):
            self.cannot_skip("The key or the ignored fields have changed.")

    def _corrections(self) -> list[object]:
        run = self._active.run
        with run.environment.store.reading() as connection:
            stored = stored_corrections(connection, run.pipeline)
        return [replace(one, last_run=None) for one in stored if in_force(one, run.parameters)]

    def _check_assumptions(self) -> None:
        while self._unchecked:
            otherwise, facts = self._unchecked.pop(0)
            self._assumed.append(hashlib.sha256(ascii((otherwise, facts())).encode()).hexdigest())
            if any(now != then for now, then in zip(self._assumed, self._stored.assumed, strict=False)):
                if otherwise == _SETTINGS and not self._why:
                    self._stored = replace(self._stored, misses=0)
                self.cannot_skip(otherwise)

    @property
    def _tries_again(self) -> bool:
        """Remembering takes time too. Where it keeps being in vain, as with now(), only every eighth run does it."""
        return self._stored.misses < 3 or self._stored.misses % 8 == 7

    @property
    def _columns(self) -> list[str]:
        return [*self._engine.types(f"FROM {self._known}")]

    def _with_skipped(self, table: Table) -> Table:
        self._fetched = self._fetched or self._fetch(self._skipped)
        parts = (f"SELECT {_selected(table)} FROM {relation}" for relation in (table.relation, self._fetched))
        return replace(table, relation=self._engine.view(" UNION ALL ".join(parts)))

    def _load(self) -> tuple[CacheObject, _Stored]:
        engine, stored = self._engine, _Stored()
        with self._active.environment.store.reading() as connection:
            cached = find_object(connection, self._active.result.object or "")
            parquet = _parquet(cached.id)
            with suppress(parquet_tables.Damaged):  # This run then stores the rows anew.
                if about := parquet_tables.load(engine, connection, f"{parquet}/about"):
                    has_rows = bool(parquet_tables.parts_on(connection, f"{parquet}/base"))
                    stored = _Stored(has_rows, *engine.row(f"FROM {about}"))
        return cached, stored

    def _sound_rows(self, engine: Engine, source: Read, records: Dataset, planned: Planned) -> str:
        """A query for what to store of the rows that went through without an error, a warning or a correction."""
        run, top = self._active.run, records.top
        flagged = f"SELECT _root AS _row FROM {run.problems.relation} WHERE _root IS NOT NULL"
        corrected = [f"SELECT _root FROM {source.corrected}"] if source.corrected else []
        unsound = engine.table(" UNION ".join([flagged, *corrected, *self._forgotten]))
        rows = f"SELECT _row, fingerprint FROM {planned.fingerprints}"
        # Of two rows with one key, only the second is flagged. The next run must see both to flag it again.
        if engine.count(unsound):
            key = key_of([top.column(name) for name in planned.plan.state.key])
            shared = f"(SELECT {key} AS key FROM {top.relation} SEMI JOIN {unsound} USING (_row))"
            rows += f" ANTI JOIN {unsound} USING (_row) ANTI JOIN {shared} USING (key)"
        digests = f"(SELECT _row, key AS digest FROM {self._given})" if self.count else self._digests
        notes = " ".join(f"JOIN ({query}) of_{name}(_row, {name}) USING (_row)" for name, query in self._notes.items())
        return f"""SELECT digest AS key, fingerprint, {listed(self._notes)}
                   FROM ({rows}) JOIN {digests} USING (_row) {notes}"""

    def _news(self, sound: str) -> str:
        """The sound rows that are not stored yet, and a null fingerprint for each stored one that is to be dropped."""
        stored = f"(SELECT key FROM {self._given} WHERE fingerprint IS NOT NULL)"
        return f"""
            FROM {sound} ANTI JOIN {stored} USING (key) UNION ALL BY NAME
            (SELECT key FROM {self._known} WHERE _row IS NULL UNION (FROM {stored} EXCEPT SELECT key FROM {sound}))"""


def _put(name: str, packed: dict[str, parquet_tables.Packed], connection: sa.Connection, *, anew: bool) -> None:
    if not (object_id := find_object(connection, name).id):  # The object's first load still waits for review.
        return
    parquet = _parquet(object_id)
    if anew:
        parquet_tables.clear(connection, parquet)
    for ending, parts in packed.items():
        parquet_tables.put(connection, parquet + ending, parts)


def _parquet(object_id: int) -> str:
    return parquet_tables.derived_parquet(object_id, "rows")


def _selected(table: Table) -> str:
    return listed([SYSTEM_COLUMNS, *(column.sql for column in table.columns)])


def _releases() -> list[str]:
    from importlib.metadata import version

    return [version(name) for name in ("deltadesk", "duckdb")]
