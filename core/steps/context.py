"""What a run hands to each of its steps, and the ledger that they report to."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

from deltadesk.core.config.names import fill
from deltadesk.core.engine.dataset import Dataset, Table
from deltadesk.core.engine.engine import Engine
from deltadesk.core.environment import Environment
from deltadesk.core.expressions.scope import Scope
from deltadesk.core.logs.events import Log, LogEvent, NoLog
from deltadesk.core.results import GateResult, LookupResult, SourceFile, StepResult
from deltadesk.core.steps.monitor import Monitor
from deltadesk.core.steps.problems import Problems
from deltadesk.core.steps.skipping import Skipping


@dataclass(frozen=True)
class Rejected:
    """The records that one step set aside, as they came into it."""

    step: int  # its place in `Ledger.steps`
    records: Dataset
    count: int
    aborts: bool = False  # In a preview: a real run would have stopped at them.


@dataclass(frozen=True)
class Frame:
    """Where a run's steps stand: in its own pipeline, in a child pipeline or in a lookup."""

    prefix: str = ""  # of each step's name
    stage: str = ""  # what the progress calls every step here
    depth: int = 0
    report_group: str = ""  # for the steps of a child, whose own groups the report does not have
    rejects: bool = False  # whatever a step's own action on error is
    previews: bool = False  # Every step rejects, and notes where a run would abort.
    logged_as: str = ""  # in a lookup, the pipeline whose run it is part of
    # Which rows may be an erased record's without telling, so that their errors give only the place and the cause.
    unnamed: Literal["", "garbled", "all"] = ""
    given: Dataset | None = None  # the records that a child pipeline was passed
    scope: Scope = field(default_factory=Scope)


class Halted(Exception):
    """A gate found nothing new. The text says why."""


@dataclass
class Ledger:
    """The figures for the audit. They are kept here, and not returned, because a run that fails has them too."""

    problems: Problems
    steps: list[StepResult] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)
    lookups: list[LookupResult] = field(default_factory=list)
    lookup_errors: list[str] = field(default_factory=list)  # each an `errors_query`
    gates: list[GateResult] = field(default_factory=list)
    file: SourceFile | None = None
    as_read: Table | None = None  # the source's records, before any correction or declared type
    sizes: dict[str, int] = field(default_factory=dict)
    kept_out: list[Dataset] = field(default_factory=list)  # erased records, as they were when they were dropped


@dataclass(frozen=True)
class RunContext:
    """A step reads this and returns what it made. Make one with `new`."""

    environment: Environment
    engine: Engine
    ledger: Ledger
    started: datetime
    pipeline: str = ""
    number: int | None = None  # None in a preview
    parameters: dict[str, str] = field(default_factory=dict)
    chain: tuple[str, ...] = ()  # the pipelines whose cache events led to this run, first to last
    key: tuple[str, ...] = ()  # the cache key, which names a record unless a step has log keys
    sensitive: list[str] = field(default_factory=list)  # grows once the source shows where such a field is nested
    log: Log = field(default_factory=NoLog)
    monitor: Monitor = field(default_factory=Monitor)
    file_override: Path | None = None  # from `run --file`
    limit: int | None = None  # a preview needs no more source records than this
    checkpoint: Any = None  # where an incremental source reads on from
    frame: Frame = field(default_factory=Frame)
    logged_errors: Callable[[], str | None] | None = None  # gives those of earlier runs, for `without_repeats`
    skipping: Skipping = field(default_factory=Skipping)

    @classmethod
    def new(cls, environment: Environment, engine: Engine, **given: Any) -> Self:
        return cls(environment, engine, Ledger(Problems(engine)), environment.clock(), **given)

    @property
    def problems(self) -> Problems:
        return self.ledger.problems

    @property
    def steps(self) -> list[StepResult]:
        return self.ledger.steps

    @property
    def rejected(self) -> list[Rejected]:
        return self.ledger.rejected

    @property
    def read(self) -> int:
        return next((step.records_in for step in self.steps if step.role == "source"), 0)

    @property
    def rejected_count(self) -> int:
        return sum(batch.count for batch in self.rejected)

    def size(self, table: Table) -> int:
        """Its number of rows. A relation never changes, and counting one can mean several joins."""
        sizes = self.ledger.sizes
        if table.relation not in sizes:
            sizes[table.relation] = self.engine.count(table.relation)
        return sizes[table.relation]

    def fill(self, text: str) -> str:
        return fill(text, self.parameters)

    def path(self, setting: str) -> Path:
        return self.environment.folder / Path(self.fill(setting)).expanduser()

    def event(
        self, event: str, message: str, *, step: str = "", log: str = "record", service: str = "RunService"
    ) -> LogEvent:
        level = event if event in ("warning", "error") else "info"
        message = self.environment.connections.scrub(message)
        pipeline = self.frame.logged_as or self.pipeline
        return LogEvent(self.environment.clock(), self.number, pipeline, step, log, level, event, service, message)

    def say(self, event: str, message: str, **where: str) -> None:
        self.log.write([self.event(event, message, **where)])
