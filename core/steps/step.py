"""One step of a run, and what its Audit settings do: log, count, abort or reject."""

import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import itemgetter
from types import TracebackType
from typing import Self

from deltadesk.core.config.settings import StepSettings
from deltadesk.core.engine.dataset import Dataset, Table
from deltadesk.core.errors import DeltaDeskError, SettingError, SettingPath, counted
from deltadesk.core.logs.events import Series
from deltadesk.core.results import Counters, Phase, StepResult
from deltadesk.core.steps.context import Halted, Rejected, RunContext
from deltadesk.core.steps.naming import with_log_keys, with_sensitive
from deltadesk.core.steps.problems import MASK, errors_of
from deltadesk.core.steps.repeats import without_repeats
from deltadesk.core.steps.summary import Tally, expand


class RecordError(DeltaDeskError):
    """A record's error that aborted its step. It has been logged."""


class Step:
    """Use it in a `with` block: flag problems, then `settle` to apply the action on error."""

    def __init__(
        self, run: RunContext, settings: StepSettings, role: str, path: SettingPath = (), stage: str = ""
    ) -> None:
        self.run = run
        self.engine = run.engine
        frame = run.frame
        self.name = unique_names([*(step.name for step in run.steps), frame.prefix + settings.title])[-1]
        self.aborts = settings.audit.on_error == "abort" and not frame.rejects  # in a real run
        forgives = frame.rejects or frame.previews
        self.audit = settings.audit.model_copy(update={"on_error": "reject"}) if forgives else settings.audit
        self.path = path  # where the step's settings stand in the pipeline file
        self.index = len(run.steps)
        self.accepted: Dataset | None = None
        self._role = role
        self._stage = frame.stage or stage or self.name
        self._counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._started = time.monotonic()
        self._flagged = 0
        self._logged = 0
        self._errors_pending = False
        group = frame.report_group if frame.depth else self.audit.report_group or ""
        run.steps.append(StepResult(self.name, role, settings.kind, group, depth=frame.depth))

    def __enter__(self) -> Self:
        self.run.monitor.begin(self._stage)
        self._announce()
        if self.audit.log_start:
            self.say("start", f"{self.name} started.")
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if isinstance(error, DeltaDeskError):
            error.setting = error.setting or self.path
            self._report(failure=str(error))
        self._report(seconds=round(time.monotonic() - self._started, 3))
        if error is None or isinstance(error, Halted):
            self.log_problems()
            self.summarise()
            if self.audit.log_end:
                result = self.result
                outcome = f"{counted(result.records_in, 'record')} in, {result.records_out:,} out"
                self.say("end", f"{self.name} ended: {outcome}, {result.rejected:,} rejected.", log="detail")
        elif isinstance(error, DeltaDeskError):
            if not isinstance(error, SettingError):  # The setting at fault may be what should mask them.
                self.log_problems()
            self.accepted = None  # A failed step passes nothing on.
            self.summarise()

    @property
    def result(self) -> StepResult:
        return self.run.steps[self.index]

    @property
    def tally(self) -> Tally:
        return Tally(self.result, tuple(self.run.steps), self.audit.count_earlier_steps)

    @property
    def spared(self) -> str:
        """SQL that is true for a row whose record this step has not rejected."""
        return f"_root NOT IN ({self.run.problems.roots(self.index)})" if self.result.rejected else "true"

    @property
    def garbled(self) -> str:
        """A query for the records of which this step can trust no field."""
        return f"{self.run.problems.roots(self.index)} AND garbled"

    def say(self, event: str, message: str, *, log: str = "record") -> None:
        self.run.say(event, message, step=self.name, log=log, service=self._service)

    def count(self, transaction_type: str, **counters: int) -> None:
        """Add to `processed`, `inserted`, `updated` or `deleted`."""
        self._counts[transaction_type].update(counters)
        self._report(counters={name: Counters(**counts) for name, counts in self._counts.items()})

    def recount(self, transaction_type: str, **counters: int) -> None:
        """Set counters anew."""
        known = self._counts[transaction_type]
        self.count(transaction_type, **{name: count - known[name] for name, count in counters.items()})

    def account(self, *, filtered: int = 0, merged: int = 0, regrouped: int = 0, rejected: int = 0) -> None:
        """Say what became of top-level records that do not go out. `settle` accounts for its own rejects."""
        so_far = self.result
        self._report(
            filtered=so_far.filtered + filtered,
            merged=so_far.merged + merged,
            regrouped=so_far.regrouped + regrouped,
            rejected=so_far.rejected + rejected,
        )

    def summarise(self) -> None:
        """Expand the audit summary with the figures so far."""
        if self.audit.summary:
            self._report(summary=tuple(expand(self.audit.summary, self.engine, self.tally, self.accepted)))

    def resume(self, earlier: StepResult, accepted: Dataset | None) -> None:
        """Go on from where the step stood when its run was held."""
        self.run.steps[self.index] = earlier
        self.accepted = accepted
        for transaction_type, counters in earlier.counters.items():
            self._counts[transaction_type].update(vars(counters))
        self._flagged = self._logged = self.engine.count(self.run.problems.relation, f"step = {self.index}")

    def receive(self, dataset: Dataset) -> None:
        """Count the records that came in."""
        for table in dataset.top.walk():
            self.count(table.type, processed=self.run.size(table) + self._skipped)
        self._report(records_in=self._counts[dataset.top.type]["processed"])

    def flag(
        self,
        dataset: Dataset,
        table: Table,
        query: str,
        level: str = "error",
        *,
        garbled: bool = False,
        hidden: bool = False,
        worded: bool = False,
        unnamed: bool = False,
    ) -> int:
        """Record an error or warning for each row of `query`, and return how many.

        `query` gives (_row, field, value, cause) about rows of `table`; field and value may be null. A cause is
        the same for every record that has it, so it holds no data. `garbled` says that none of the row's
        fields can be trusted, its key included. `hidden` masks the value whatever its field. `worded` says that
        the cause is the steward's own message, which SYS.ERROR and SYS.WARNING then give alone. `unnamed` is for rows
        that may be an erased record's, of which nothing is kept.
        """
        if unnamed := unnamed or self.run.frame.unnamed == "all" or (garbled and bool(self.run.frame.unnamed)):
            query = f"SELECT * REPLACE (if(value IS NOT NULL, '{MASK}', NULL) AS value) FROM ({query})"
        found = self.engine.table(query, "found")
        if count := self.engine.count(found):
            named, log_keys = with_log_keys(dataset, table, self.audit.log_keys, self.run.key, self.run.sensitive)
            self.run.problems.add(
                found,
                step=self.index,
                step_name=self.name,
                level=level,
                table=named,
                origin=dataset.origin,
                log_keys=() if unnamed else log_keys,
                garbled=garbled,
                hidden=hidden,
                worded=worded,
            )
            self._flagged += count
            self._errors_pending |= level == "error"
        self.engine.execute(f"DROP TABLE {found}")
        return count

    def withdraw(self, table: Table, field: str, rows: str) -> None:
        """Take back the errors flagged on a field in `rows`, a relation (_row), before they are logged or settled."""
        self._flagged -= self.run.problems.withdraw(self.index, table.type, field, rows)
        self._errors_pending = bool(self.engine.count(self.run.problems.relation, errors_of(self.index)))

    def forget(self, table: Table, rows: str) -> None:
        """Take back what was flagged on `rows`, a relation of `_row`s, and is not yet logged."""
        if not self._logged:
            self._flagged -= self.run.problems.forget(self.index, table, f"FROM {rows}")
            self._errors_pending = bool(self.engine.count(self.run.problems.relation, errors_of(self.index)))

    def keep_out(self, dataset: Dataset, roots: str) -> Dataset:
        """Drop the erased records in `roots`, a relation (_root)."""
        self.forget(dataset.top, roots)
        self.run.ledger.kept_out.append(dataset.only(self.engine, roots))
        self.account(filtered=self.engine.count(roots))
        return dataset.without(self.engine, roots)

    def warn(self, message: str, *, always_log: bool = False) -> None:
        """A warning about the step as a whole, such as one that a service returned."""
        message = self.run.environment.connections.scrub(message)
        self.run.problems.add_general(message, step=self.index, step_name=self.name, level="warning")
        self._flagged += 1
        if always_log and not self.audit.log_warnings:
            self.say("warning", f"{self.name}: {message}", log="detail")

    def refuse(self, transaction_type: str, refused: Sequence[tuple[str, str]]) -> None:
        """Errors about records that are known only by name, such as stored ones. Each is (name, cause)."""
        if refused:
            self.run.problems.add_named(refused, step=self.index, step_name=self.name, type_name=transaction_type)
            self._flagged += len(refused)

    def settle(
        self, came_in: Dataset, goes_out: Dataset | None = None, *, remedy: str = "", reject: bool = False
    ) -> Dataset:
        """Apply the action on error to what was flagged, and return the accepted records.

        `came_in` is the dataset that was flagged. `goes_out` is the step's result, whose records keep their
        `_root`. A step that changes what the top-level records are settles first, and then regroups.
        `reject` is for errors that only follow from an earlier step's reject, and so never abort.
        """
        accepted = goes_out or came_in
        self.log_problems()
        if self._errors_pending:
            self._errors_pending = False
            for parent, errors in self.run.problems.parents_with_errors(self.index, came_in.top):
                self.recount(parent, errors=max(errors, self._counts[parent]["errors"]))
            if self.audit.on_error == "abort" and not reject:
                raise self._abort(remedy)
            roots = self.engine.table(f"""
                SELECT _root FROM {came_in.top.relation} WHERE _root IN ({self.run.problems.roots(self.index)})
            """)
            count = self.engine.count(roots)
            records = came_in.only(self.engine, roots)
            self.run.rejected.append(Rejected(self.index, records, count, self.aborts and not reject))
            self.run.monitor.update(rejected=self.run.rejected_count)
            self.account(rejected=count)
            accepted = accepted.without(self.engine, roots)
        return accepted

    def finish(self, accepted: Dataset) -> Dataset:
        """Count the records that go out, and hand them on."""
        self.accepted = replace(accepted, top=accepted.top.map(lambda table: with_sensitive(table, self.run.sensitive)))
        sensitive = {c.name: None for table in self.accepted.top.walk() for c in table.columns if c.sensitive}
        self._report(records_out=self.run.size(accepted.top) + self._skipped, sensitive=tuple(sensitive))
        if self._role == "cache":  # It drops nothing else but identical repeats.
            result = self.result
            self._report(merged=result.records_in - result.records_out - result.rejected - result.filtered)
        return self.accepted

    def log_problems(self) -> None:
        """Count and log what was flagged since the last call."""
        if self._logged == self._flagged:
            return
        self._count_problems()
        unlogged = self.run.problems.to_log(self.index, after=self._logged, warnings=self.audit.log_warnings)
        self._logged = self._flagged
        if self.audit.on_error == "reject" and self.run.logged_errors and (logged := self.run.logged_errors()):
            unlogged, repeated = without_repeats(
                self.engine, unlogged, self.name, logged, bool(self.run.frame.logged_as)
            )
            if repeated:
                self.say("error", repeated, log="detail")
        for batch in self.engine.batches(f"SELECT level, message FROM ({unlogged}) ORDER BY position"):
            self.run.monitor.check()
            shared = {
                level: self.run.event(level, "", step=self.name, log="detail", service=self._service)
                for level in ("error", "warning")
            }
            scrub, alike = self.run.environment.connections.scrub, itertools.groupby(batch, itemgetter(0))
            self.run.log.write_series([Series(shared[level], [scrub(t) for _, t in rows]) for level, rows in alike])

    @property
    def _skipped(self) -> int:
        return 0 if self._role == "output" else self.run.skipping.count

    @property
    def _service(self) -> str:
        if self._role == "cache":
            return self.run.environment.store.writer_service
        return f"{self._role.capitalize()}Service"

    def _announce(self) -> None:
        monitor = self.run.monitor
        if self._role == "source" or self.run.frame.logged_as:
            looked_up = self.run.frame.logged_as and f"Reading the lookup {self.run.pipeline}"
            monitor.turn_to(looked_up or "Reading the source", Phase.READ, one_statement=True)
        elif self._role == "transform":
            monitor.turn_to(f"Working on {self.name}", Phase.TRANSFORM, one_statement=True)
        elif self._role == "output":
            monitor.turn_to(f"Delivering to {self.name}", Phase.DELIVER)

    def _report(self, **figures: object) -> None:
        self.run.steps[self.index] = replace(self.result, **figures)  # type: ignore[arg-type]

    def _count_problems(self) -> None:
        for transaction_type, level, records in self.run.problems.records_with(f"step = {self.index}"):
            counter = f"{level}s"  # A parent's count may be higher already, from its children's errors.
            self.recount(transaction_type, **{counter: max(records, self._counts[transaction_type][counter])})
        self._report(causes=self.run.problems.causes(self.index))

    def _abort(self, remedy: str) -> RecordError:
        first, records = self.run.problems.first_error(self.index)
        others = f" The log names {counted(records - 1, 'more record')} with errors." if records > 1 else ""
        return RecordError(
            first + others,
            remedy=remedy or "Correct the data, or set this step's action on error to Reject Record.",
            setting=(*self.path, "audit", "on_error"),
        )


def unique_names(titles: Iterable[str]) -> list[str]:
    """The second step of a name is `Map 2`."""
    names: list[str] = []
    for title in titles:
        candidates = (f"{title} {number}" if number > 1 else title for number in itertools.count(1))
        names.append(next(name for name in candidates if name not in names))
    return names
