"""What a run reports, as frozen values that cross threads and processes."""

from dataclasses import asdict, dataclass, field
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Any

from deltadesk.core.errors import SettingError
from deltadesk.core.requests import RunRequest


class Status(StrEnum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    HALTED = "halted"
    PLANNED = "planned"
    HELD = "held"
    DISCARDED = "discarded"
    PARTIAL = "partial"
    FAILED = "failed"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"
    INVALID = "invalid"

    @property
    def exit_code(self) -> int:
        return {"failed": 1, "cancelled": 1, "interrupted": 1, "invalid": 2, "held": 3, "partial": 4}.get(self, 0)

    @property
    def waits_for_review(self) -> bool:
        return self in (Status.HELD, Status.PLANNED)


class Kind(StrEnum):
    """What a run did, whoever started it."""

    RUN = "run"  # It read the source.
    UNDO = "undo"
    EDIT = "edit"  # an edit of the cache that needs approval
    DELIVERY = "delivery"  # It only retried the outputs.
    APPROVAL = "approval"  # the changes that wait for approval while an object's others are written
    # These are runs only if they must wait for a second person.
    RENAME = "rename"
    DROP = "drop"
    ERASURE = "erasure"
    REPAIR = "repair"
    EXPIRY = "expiry"

    @property
    def is_upkeep(self) -> bool:
        return self in (Kind.RENAME, Kind.DROP, Kind.ERASURE, Kind.REPAIR, Kind.EXPIRY)


class Phase(StrEnum):
    """What a run spends its time on."""

    READ = "read"  # the lookups and the source
    TRANSFORM = "transform"
    DETECT = "detect"
    CHECK = "check"  # the guard, and filing the rejects
    WRITE = "write"
    DELIVER = "deliver"


@dataclass(frozen=True)
class Detected:
    """The source compared with the detector's memory."""

    new: int = 0
    updated: int = 0
    unchanged: int = 0
    deleted: int = 0

    @property
    def changes(self) -> int:
        return self.new + self.updated + self.deleted

    def sentence(self, object_name: str) -> str:
        return (
            f"Change detection system determined that there were {self.new} new records, "
            f"{self.updated} updated records, {self.unchanged} unchanged records, "
            f"and {self.deleted} deleted records for object of type <{object_name}>."
        )


@dataclass(frozen=True)
class Outcomes:
    successful: int = 0
    no_change: int = 0
    failed: int = 0

    @property
    def total(self) -> int:
        return self.successful + self.no_change + self.failed

    def __add__(self, other: "Outcomes") -> "Outcomes":
        return Outcomes(
            self.successful + other.successful, self.no_change + other.no_change, self.failed + other.failed
        )

    def __str__(self) -> str:
        return f"{self.successful} successful, {self.no_change} no change, {self.failed} failed"


@dataclass(frozen=True)
class Synced:
    """What happened in the cache to the records that were sent."""

    inserts: Outcomes = Outcomes()
    updates: Outcomes = Outcomes()
    deletes: Outcomes = Outcomes()

    @property
    def overall(self) -> Outcomes:
        return self.inserts + self.updates + self.deletes

    def summary(self, object_name: str) -> str:
        return (
            f"App Network sync summary for <{object_name}>.\n"
            f"Inserts: {self.inserts}\nUpdates: {self.updates}\nDeletes: {self.deletes}"
        )


@dataclass(frozen=True)
class Counters:
    """The six counters of one step, for one transaction type."""

    processed: int = 0
    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    errors: int = 0
    warnings: int = 0


SUSPECT = "Suspect: "  # begins the cause of records that nearly repeat another


@dataclass(frozen=True)
class Cause:
    """The errors or warnings of one step that share a cause."""

    level: str
    cause: str
    records: int
    example: str


@dataclass(frozen=True)
class StepResult:
    """In top-level records, `records_in` = `records_out` + `rejected` + `filtered` + `merged` + `regrouped`."""

    name: str
    role: str  # source, transform, cache or output
    kind: str
    report_group: str = ""
    seconds: float = 0.0
    records_in: int = 0
    records_out: int = 0
    rejected: int = 0
    counters: dict[str, Counters] = field(default_factory=dict)
    causes: tuple[Cause, ...] = ()
    summary: tuple[str, ...] = ()
    failure: str = ""
    filtered: int = 0
    merged: int = 0  # duplicates that count once
    regrouped: int = 0  # rows less the parents made of them; negative for a flatten
    depth: int = 0  # above 0 in a child pipeline, whose totals are in the step that ran it
    sensitive: tuple[str, ...] = ()  # the fields that are masked after this step


@dataclass(frozen=True)
class SourceFile:
    name: str
    modified: datetime
    size: int
    sha256: str
    loaded_before: int | None = None  # the run that last loaded the same bytes
    open_ended: bool | None = None  # of delimited text: whether its last line lacks a line break
    left_open: bool = False  # by a program that may write to it, and has not for minutes
    garbled: bool = False  # Its letters show that the code page that was guessed is wrong.
    code_page: str | None = None  # that was guessed; cp1252 if that one gives the same records


@dataclass(frozen=True)
class LookupResult:
    alias: str
    pipeline: str
    records: int
    hits: int = 0
    misses: int = 0
    rejected: int = 0  # by the lookup's own pipeline
    steps: tuple[StepResult, ...] = ()
    attached: bool = False  # A step made its records children.
    file: SourceFile | None = None  # if it is attached, or was left open
    orphans: int = 0  # attached records that were set aside, as they belong to no parent
    garbled: tuple[str, ...] = ()  # the names of such files, also those of its own lookups


@dataclass(frozen=True)
class GateResult:
    object_id: str
    last_seen: str
    hash: str
    changed: bool


@dataclass(frozen=True)
class ColumnChanges:
    added: tuple[str, ...] = ()
    lost: tuple[str, ...] = ()
    only_gained: int = 0  # updated records that differ in added columns alone


@dataclass(frozen=True)
class Finding:
    """A cause that several changes share, or an accident that they point to."""

    id: str
    kind: str
    field: str | None
    records: int
    sentence: str
    holds: bool = False  # whether it stops the run
    brief: str = ""  # the sentence without any value
    advice: str = ""  # which accident is suspected, and how to put it right
    fields: tuple[str, ...] = ()  # whose changes make it up; none if it is about whole records
    left_out: bool = False  # whether the reviewer left its changes out

    @property
    def mark(self) -> str:
        return "Left out" if self.left_out else "Suspect" if self.holds else ""

    @property
    def marked_sentence(self) -> str:
        return f"{self.mark}: {self.sentence}" if self.mark else self.sentence


@dataclass(frozen=True)
class NormalFinding:
    """A kind of finding in one field that a steward has called normal for an object."""

    id: int
    object: str
    kind: str
    field: str | None
    records: int
    brief: str  # of the finding that they saw
    run: int
    author: str
    time: datetime


@dataclass(frozen=True)
class Objection:
    """Why the guard held a run."""

    rule: str  # a finding's kind, or deletes, parameters, unknown_key, lost_column, key, shape, workspace or review
    reason: str


@dataclass(frozen=True)
class Review:
    """Who applied or discarded a plan."""

    user: str
    time: datetime
    note: str = ""
    left_out: int = 0


@dataclass(frozen=True)
class Waiting:
    """Changes that wait for approval while the rest was written."""

    run: int  # Applying this run writes them.
    records: int


@dataclass(frozen=True)
class Refusal:
    """A change that a person left out."""

    record: str  # such as `id 42`
    operation: str
    fields: tuple[str, ...]  # of an update
    user: str
    run: int  # in whose review


@dataclass(frozen=True)
class Candidate:
    name: str
    matching: int
    compared: int

    @property
    def share(self) -> float:
        return self.matching / self.compared if self.compared else 0

    @property
    def percent(self) -> int:
        """Rounded down, so that 100 means every value."""
        return self.matching * 100 // (self.compared or 1)


@dataclass(frozen=True)
class LostColumn:
    name: str
    candidates: tuple[Candidate, ...]  # best first
    suggested: str | None = None


@dataclass(frozen=True)
class LostKey:
    """The key columns that a failed run did not find, each with the new columns that it may have become."""

    columns: tuple[LostColumn, ...]
    file: str = ""  # what the run read in place of the pipeline's own file
    dry_run: bool = False


@dataclass(frozen=True)
class RunResult:
    run: int | None
    pipeline: str
    status: Status
    message: str = ""
    setting: tuple[str | int, ...] = ()  # the setting at fault, if one is
    object: str | None = None
    kind: Kind = Kind.RUN
    trigger: str = "manual"  # or the kind of trigger that started it
    user: str = ""
    also_by: tuple[str, ...] = ()  # of an approval: the other users whose changes are in it
    started: datetime | None = None
    seconds: float = 0.0
    phases: dict[Phase, float] = field(default_factory=dict)  # the seconds of each
    parameters: dict[str, str] = field(default_factory=dict)
    pipeline_version: str = ""  # SHA-256 of the pipeline file
    file: SourceFile | None = None
    read: int = 0
    rejected: int = 0
    corrected: int = 0
    skipped: int = 0  # of those read: rows that an earlier run had seen, and that no step had to work on
    why_not_skipped: str = ""
    drift: int = 0
    detected: Detected | None = None
    synced: Synced | None = None
    planned: Synced | None = None  # what Apply would do
    restored: int = 0  # records sent only because of --reconcile
    columns: ColumnChanges = ColumnChanges()
    lost_key: LostKey | None = None
    findings: tuple[Finding, ...] = ()  # largest first
    objections: tuple[Objection, ...] = ()
    review: Review | None = None
    waiting: Waiting | None = None
    refused: int = 0  # changes that were skipped because a person left them out before
    refusals: tuple[Refusal, ...] = ()  # the latest few of those, and of the ones left out of this run
    kept_out: int = 0  # erased records that the source still has
    undoes: int | None = None
    undone_by: int | None = None
    summary: dict[str, list[str]] = field(default_factory=dict)
    steps: tuple[StepResult, ...] = ()
    lookups: tuple[LookupResult, ...] = ()
    gates: tuple[GateResult, ...] = ()

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def path(self) -> str:
        """Whether the run skipped rows, for people."""
        if self.skipped:
            return f"Skipped {self.skipped:,} of {self.read:,} rows, which an earlier run had seen."
        return self.why_not_skipped and f"Every row went through the steps. {self.why_not_skipped}"

    @property
    def why_no_changes(self) -> str:
        """Why it has no list of changes, if it has none."""
        if self.kind.is_upkeep:
            return "It has no list of changes."
        if not self.object:
            return "Only a pipeline with a cache write has changes."
        return "" if self.synced or self.status.waits_for_review else "It wrote nothing, and has no plan that waits."

    def finding(self, name: str) -> Finding:
        """By its id, or by its number in the list."""
        for number, finding in enumerate(self.findings, 1):
            if name in (finding.id, str(number)):
                return finding
        raise SettingError(
            f'Run {self.run} has no finding "{name}".', remedy=f"It has {len(self.findings)}, numbered from 1."
        )


@dataclass(frozen=True)
class ActionResult:
    synced: Synced | None  # None if it waits for a second person
    message: str
    held_run: int | None = None


@dataclass(frozen=True)
class Progress:
    """One sample of a live run. Every figure in it is measured."""

    pipeline: str
    run: int | None = None
    stages: tuple[str, ...] = ()
    stage: str = ""
    waiting: str = ""  # what the run waits for, if it does
    seconds: float = 0.0
    phases: dict[Phase, float] = field(default_factory=dict)  # the seconds of each; the last goes on
    doing: str = ""  # the task of the moment, such as "Comparing 130,000 records with the cache"
    rows: int = 0  # done in this task
    total: int | None = None  # of its rows
    fraction: float | None = None  # of this task
    steps: tuple[StepResult, ...] = ()  # their counts of records so far; `seconds` is 0 until a step has ended
    read: int = 0
    rejected: int = 0
    compared: int | None = None  # found unchanged, while the others are still being compared
    detected: Detected | None = None
    synced: Synced | None = None


@dataclass(frozen=True)
class WaitingPlan:
    result: RunResult
    out_of_date: str = ""  # why it can no longer be applied
    needs_colleague: bool = False  # it is this user's own, and the pipeline asks for a second person
    divisible: bool = False  # whether changes can be left out of it
    file: Path | None = None  # what its run read in place of the pipeline's own file

    @property
    def reads_source(self) -> bool:
        """False for an undo or an edit of the cache."""
        return self.result.kind == Kind.RUN

    @property
    def again(self) -> RunRequest:
        result = self.result
        return RunRequest(result.pipeline, result.parameters, self.file, dry_run=result.status == Status.PLANNED)
