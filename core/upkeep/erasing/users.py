"""The pipelines that use an object, and so may have something of one of its records.

One that reads the object as its source has the record itself, which goes. One that looks it up has records of its own,
which must still be delivered, and so lose only what they got from it.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import sqlalchemy as sa

from deltadesk.core.cache.objects import CacheObject
from deltadesk.core.config.names import fill, fold
from deltadesk.core.engine.engine import Engine
from deltadesk.core.environment import Environment
from deltadesk.core.errors import SettingError
from deltadesk.core.pipelines.attached_rows import attached_by
from deltadesk.core.pipelines.files import PipelineFile
from deltadesk.core.pipelines.relatives import Relatives, lookups_of
from deltadesk.core.policy.versions import Subject, stored_versions
from deltadesk.core.results import Kind, RunResult, Status
from deltadesk.core.sources.cache import CacheSource
from deltadesk.core.sources.cache_events import CacheEventsSource
from deltadesk.core.store import parquet_tables, runs, tables
from deltadesk.core.upkeep.belongings import output_places
from deltadesk.core.upkeep.erasing.words import Words
from deltadesk.core.upkeep.standstill import UNCHANGED

_MAY_LEAVE_SOMETHING = (Status.PARTIAL, Status.FAILED, Status.HELD, Status.PLANNED)


@dataclass(frozen=True)
class User:
    """A pipeline, as it ran with one set of parameters."""

    id: str
    subject: Subject
    versions: tuple[PipelineFile, ...]
    reads: bool  # as its source; otherwise it only looks the object up
    keeps_key: bool  # its records are the object's, under the same key
    cursors: tuple[str, ...]
    relatives: Relatives

    def sets(self, field: str) -> bool:
        return _sets(self.relatives, self.versions, self.subject.parameters, field)


def users_of(environment: Environment, cached: CacheObject) -> list[User]:
    with environment.store.reading() as connection:
        known = connection.execute(sa.select(tables.pipelines).order_by(tables.pipelines.c.name)).all()
        names = list(connection.scalars(sa.select(tables.delivery_cursors.c.name)))
    relatives, users = Relatives(environment.folder), []
    for pipeline in known:
        versions = stored_versions(environment, Subject(pipeline.name, None, {}))[0]
        for subject in _subjects(environment, pipeline.name, versions):
            given = subject.parameters
            reading = [_reads(version, given, cached.name) for version in versions]
            run_by_it = (one for version in versions for one in relatives.all_run_by(version.settings, given))
            if any(reading) or any(_reads(other, theirs, cached.name) for other, theirs in run_by_it):
                keeps_key = all(reading) and not any(_sets(relatives, versions, given, f) for f in cached.state.key)
                places = tuple(output_places(environment, [subject]))
                own = tuple(name for name in names if name.startswith(places))
                users.append(User(pipeline.id, subject, versions, any(reading), keeps_key, own, relatives))
    return users


def links_of(environment: Environment, subject: Subject) -> list[dict[str, str]]:
    """For each second table that the object's own pipeline has attached, its fields that name a record."""
    relatives, links = Relatives(environment.folder), []
    for version in stored_versions(environment, subject)[0]:
        for entry in lookups_of(version.settings):
            with suppress(SettingError):
                links.append(attached_by(relatives, version.settings, subject.parameters, entry.alias) or {})
    return links


def _subjects(environment: Environment, name: str, versions: Iterable[PipelineFile]) -> list[Subject]:
    found = runs.find(environment.store, runs.of_pipeline(name), limit=1)
    if any(version.settings.parameters for version in versions):
        found += runs.find(environment.store, runs.of_pipeline(name), runs.has_status(_MAY_LEAVE_SOMETHING))
    return list({(run.object, *sorted(run.parameters.items())): Subject.of_run(run) for run in found}.values())


def _reads(pipeline: PipelineFile, parameters: Mapping[str, str], name: str) -> bool:
    with suppress(SettingError):
        source = pipeline.settings.source
        return isinstance(source, CacheSource | CacheEventsSource) and fill(source.object, parameters) == name
    return False


def _sets(relatives: Relatives, versions: Iterable[PipelineFile], parameters: Mapping[str, str], field: str) -> bool:
    with suppress(SettingError):  # A child that is gone may have set anything.
        return any(relatives.may_set(version.settings, parameters, fold(field)) for version in versions)
    return True


@contextmanager
def users_standing_still(environment: Environment, users: Iterable[User], name: str) -> Iterator[None]:
    """A run that is under way would store again what it has already read. The caller holds the object `name`."""
    claims = {user.subject.object or user.id: user.subject for user in users if user.subject.object != name}
    with ExitStack() as held:
        for subject in claims.values():
            held.enter_context(runs.claim(environment.store, subject.pipeline, subject.object, UNCHANGED))
        yield


def plans_of_users(environment: Environment, engine: Engine, users: Iterable[User], words: Words) -> list[RunResult]:
    """Those that wait with something of the record."""
    found = {}
    for user in users:
        waits = runs.of_pipeline(user.subject.pipeline), runs.waits_for_review()
        for run in runs.find(environment.store, *waits, tables.runs.c.kind == Kind.RUN):
            with environment.store.reading() as connection:
                parts = parquet_tables.names_under(connection, parquet_tables.plan_parquet(run.run or 0))
                if user.reads or any(_holds(engine, connection, parquet, words) for parquet in parts):
                    found[run.run] = run
    return list(found.values())


def _holds(engine: Engine, connection: sa.Connection, parquet: str, words: Words) -> bool:
    table = parquet_tables.load(engine, connection, parquet)
    texts = f"(SELECT concat_ws(' ', *COLUMNS(*)) AS text FROM {table})"
    likely = engine.each_row(f"FROM {texts} WHERE {words.may_be_in('text')}")
    return any(words.are_in(text) for (text,) in likely)
