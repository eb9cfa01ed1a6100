"""A pipeline's lookups, source and transforms: everything before the cache write."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from difflib import get_close_matches
from functools import partial

from deltadesk.core.cache.admission import rejected_keys
from deltadesk.core.cache.keeping_out import KeepOut
from deltadesk.core.config.names import fold
from deltadesk.core.engine.cell_sql import cell_of
from deltadesk.core.engine.dataset import SYSTEM_COLUMNS, Dataset, Table
from deltadesk.core.engine.engine import Engine
from deltadesk.core.engine.spellings.terms import Conventions
from deltadesk.core.engine.sql import listed, literal
from deltadesk.core.errors import DeltaDeskError, SettingError, counted
from deltadesk.core.expressions.scope import Lookup, Scope
from deltadesk.core.findings.garbling import garbled_names
from deltadesk.core.logs.events import NoLog
from deltadesk.core.pipelines.attached_rows import attached_by, named_by
from deltadesk.core.pipelines.files import PipelineFile
from deltadesk.core.pipelines.relatives import Entry, Relatives, lookups_of, skipped_lookups
from deltadesk.core.results import LookupResult
from deltadesk.core.sources.input import InputSource
from deltadesk.core.sources.reading import Corrector, Read, read_source, with_declared_types
from deltadesk.core.steps.context import Frame, Ledger, RunContext
from deltadesk.core.steps.errors import errors_query
from deltadesk.core.steps.monitor import Monitor
from deltadesk.core.steps.naming import EVERY_FIELD, holding, masked_fields
from deltadesk.core.steps.problems import MASK, Problems
from deltadesk.core.steps.skipping import Skipping
from deltadesk.core.steps.step import Step
from deltadesk.core.transforms.pipeline import PipelineTransform, add_up_child_steps

_KEYLESS = "The row seems to be that of an erased record, but its key cannot be read. Remove it from the source"
_ALIKE = 0.7  # as difflib measures it
_Parameters = tuple[tuple[str, str], ...]
_Link = Mapping[str, str] | None  # as `attached_by` gives it


class Shaper:
    """Runs the steps of a pipeline that has passed `check_shaping`."""

    def __init__(self, run: RunContext, correct: Corrector, outer: "Shaper | None" = None) -> None:
        """`outer` is the shaper of the pipeline that calls this one, or whose work a preview goes on from."""
        self.run = run
        self._correct = correct
        self._stage = ""
        self.keep_out: KeepOut | None = None  # set for a run that writes an object, and for its attached lookups
        self._relatives: Relatives = outer._relatives if outer else Relatives(run.environment.folder)
        # A lookup's pipeline runs once, however many aliases and children name it.
        self._finished: dict[tuple[str, _Parameters], tuple[Lookup, LookupResult]] = outer._finished if outer else {}

    def continued_in(self, run: RunContext) -> "Shaper":
        return Shaper(run, self._correct, self)

    def mask(self, pipeline: PipelineFile) -> None:
        known = {*map(fold, self.run.sensitive)}
        more = self._relatives.sensitive(pipeline.settings, self.run.parameters, known) - known
        self.run.sensitive.extend(sorted(more))

    def read(self, pipeline: PipelineFile) -> Read:
        """Run the lookups, and then the source."""
        source = pipeline.settings.source
        self.mask(pipeline)
        self._stage = self.run.frame.stage or source.title
        if self.keep_out and self.keep_out.keys and not self.run.frame.unnamed:
            self.run = replace(self.run, frame=replace(self.run.frame, unnamed="garbled"))
        self._run_lookups(pipeline, self.run.parameters, is_own=True)
        self._enter_scope(pipeline, Scope(conventions=source.conventions, sparse=source.omits_empty_fields))
        # A preview lacks the later steps, which may set a sensitive field.
        check = partial(self._check_sensitive, pipeline) if self.run.limit is None else None
        with Step(self.run, source, "source", ("source",)) as step:
            self._warn_of_lookups(pipeline, step)
            return read_source(source, step, partial(self._sifted_and_corrected, pipeline), check)

    def without_a_trace(self, pipeline: PipelineFile, as_read: Dataset) -> Dataset:
        """What the steps make of the source's records, with nothing logged or counted."""
        quiet, source = self._quiet(), pipeline.settings.source
        quiet.keep_out = self.keep_out and self.keep_out.anew()
        with Step(quiet.run, source, "source", ("source",)) as step:
            read = quiet._sifted_and_corrected(pipeline, as_read, step)
            records = step.finish(step.settle(with_declared_types(source, read.records, step)))
        return quiet.transform(pipeline, records)

    def _quiet(self, *, lenient: bool = False) -> "Shaper":
        ledger, scope = Ledger(Problems(self.run.engine), lookups=[*self.run.ledger.lookups]), self.run.frame.scope
        frame = replace(self.run.frame, rejects=lenient, scope=replace(scope, sparse=scope.sparse or lenient))
        run = replace(self.run, frame=frame, logged_errors=None)
        return self.continued_in(replace(run, ledger=ledger, log=NoLog(), monitor=Monitor(), skipping=Skipping()))

    def _sifted_and_corrected(self, pipeline: PipelineFile, dataset: Dataset, step: Step) -> Read:
        if not (self.keep_out and self.keep_out.keys):
            return self._correct(dataset, step)
        read = self._correct(self._sifted(pipeline, dataset, step, self.keep_out), step)
        if read.corrected:  # A correction may have given a row an erased key.
            read = replace(read, records=self._sifted(pipeline, read.records, step, self.keep_out.anew()))
        if keyless := self.keep_out.keyless_in(read.as_written.top):
            top = read.records.top
            rows = step.engine.table(f"SELECT _row FROM {top.relation} WHERE _row IN ({keyless})")
            step.forget(top, rows)
            error = f"SELECT _row, NULL AS field, NULL AS value, {literal(_KEYLESS)} AS cause FROM {rows}"
            step.flag(read.records, top, error, garbled=True)
        return replace(read, as_written=_with_garbled_rows_masked(read.as_written, step))

    def _sifted(self, pipeline: PipelineFile, dataset: Dataset, step: Step, keep_out: KeepOut) -> Dataset:
        """The source's records without the erased ones, even if they get their key only later."""
        from deltadesk.core.pipelines import key_steps  # A plain run does without the compiler.

        dataset = keep_out.sift(dataset, step, self._may_change(pipeline, 0))
        for key in keep_out.keys:
            steps = key_steps.key_steps(self._relatives, pipeline, self.run.parameters, [*map(keep_out.own, key)])
            if not steps:
                continue
            quiet, source = self._quiet(lenient=True), steps.settings.source
            sound = key_steps.marked(step.engine, dataset.without(step.engine, step.engine.table(step.garbled)))
            with suppress(DeltaDeskError):  # The real steps say what is wrong.
                with Step(quiet.run, source, "source", ("source",)) as typing:
                    typed = typing.settle(with_declared_types(source, sound, typing))
                keyed = quiet.transform(steps, typed).top
                if roots := keep_out.roots_in(keyed, key, typing):
                    dataset = key_steps.without_rows_of(step, dataset, keyed, roots)
        return dataset

    def _may_change(self, pipeline: PipelineFile, start: int) -> Callable[[str], bool]:
        """`start` is the first transform that is still to come."""
        later = pipeline.settings.transforms[start:]
        return partial(self._relatives.steps_may_set, pipeline.settings, self.run.parameters, later)

    def transform(self, pipeline: PipelineFile, dataset: Dataset, start: int = 0) -> Dataset:
        for index, transform in enumerate(pipeline.settings.transforms[start:], start):
            with Step(self.run, transform, "transform", ("transforms", index)) as step:
                step.receive(dataset)
                if isinstance(transform, PipelineTransform):
                    dataset = self._through(self.run.fill(transform.pipeline), dataset, step)
                else:
                    dataset = transform.apply(dataset, step)
                if self.keep_out and transform.kind == "attach":  # A later Flatten may make records of its rows.
                    dataset = self._sifted(_from_step(pipeline, index + 1, dataset), dataset, step, self.keep_out)
                elif self.keep_out:
                    dataset = self.keep_out.sift(dataset, step, self._may_change(pipeline, index + 1))
                dataset = step.finish(dataset)
        return dataset

    def _through(self, name: str, dataset: Dataset, outer: Step) -> Dataset:
        """The child's steps share this run's ledger, so that their rejects are this run's rejects."""
        run, around = self.run, self.run.frame
        child = self._relatives.load(name, run.parameters)
        source = child.settings.source
        assert isinstance(source, InputSource)
        run.skipping.will_run(child.text, (source, *child.settings.transforms))
        both = zip(astuple(source.conventions), astuple(around.scope.conventions), strict=True)
        conventions = Conventions(*(own or inherited for own, inherited in both))
        frame = replace(
            around,
            given=dataset,
            prefix=f"{outer.name} > ",
            stage=around.stage or outer.name,
            depth=around.depth + 1,
            report_group=outer.result.report_group,
            rejects=not outer.aborts,
        )
        inner = self.continued_in(replace(run, parameters=child.parameters(run.parameters), frame=frame))
        inner._enter_scope(child, replace(around.scope, conventions=conventions))
        try:
            with Step(inner.run, source, "transform", ("source",)) as step:
                inner._warn_of_lookups(child, step)
                step.receive(dataset)
                dataset = step.finish(source.take(step))
            return inner.transform(child, dataset)
        except DeltaDeskError as error:
            error.setting = (*outer.path, "pipeline")  # The setting at fault is in the child's file.
            raise
        finally:
            add_up_child_steps(outer)

    def _run_lookups(self, pipeline: PipelineFile, parameters: Mapping[str, str], *, is_own: bool) -> None:
        for entry in lookups_of(pipeline.settings):
            # Rows that a step attaches under a sensitive field are sensitive from the start.
            steps = (
                one for one in pipeline.settings.transforms if fold(getattr(one, "lookup", "")) == fold(entry.alias)
            )
            hidden = any(one.sets(name) for one in steps for name in masked_fields(self.run.sensitive))
            link = attached_by(self._relatives, pipeline.settings, parameters, entry.alias) if self.keep_out else None
            if link and (not is_own or self.run.frame.logged_as):  # It does not name the object's own fields.
                link = {}
            self._finished_lookup(entry, parameters, [EVERY_FIELD] * hidden, link)
        for child in self._relatives.children(pipeline.settings, parameters):
            self._run_lookups(child, child.parameters(parameters), is_own=False)

    def _enter_scope(self, pipeline: PipelineFile, around: Scope) -> None:
        lookups = {}
        for entry in lookups_of(pipeline.settings):
            lookup, result = self._finished_lookup(entry, self.run.parameters)
            lookups[fold(entry.alias)] = replace(lookup, alias=entry.alias, position=len(self.run.ledger.lookups))
            self.run.ledger.lookups.append(replace(result, alias=entry.alias))
            self.run.skipping.assume(f'The lookup "{entry.alias}" has changed.', lookup.identity)
        numbers = {name for name, value in pipeline.settings.parameters.items() if type(value) in (int, float)}
        scope = replace(around, lookups=lookups, numbers=around.numbers | numbers)
        self.run = replace(self.run, frame=replace(self.run.frame, scope=scope))

    def _check_sensitive(self, pipeline: PipelineFile, dataset: Dataset, step: Step) -> None:
        """A misspelt name would leave the field that it means unmasked."""
        run = self.run
        tables = [*dataset.top.walk(), *(lookup.table for lookup, _ in self._finished.values())]
        fields = {fold(column.name): column.name for table in tables for column in table.columns}
        known = {*fields, *(fold(table.field) for table in tables)}
        known.update(fold(name) for _, result in self._finished.values() for s in result.steps for name in s.sensitive)
        for position, name in enumerate(pipeline.settings.sensitive):
            if holders := [field for table in dataset.top.walk() for field in holding(run.engine, table, name)]:
                run.sensitive.extend(holders)
                continue
            if {fold(name), fold(name.partition(".")[0])} & known or self._relatives.may_set(
                pipeline.settings, run.parameters, fold(name)
            ):
                continue
            close = get_close_matches(fold(name), fields.keys() - set(map(fold, run.sensitive)), 1, _ALIKE)
            if close and not run.frame.scope.sparse:
                raise SettingError(
                    f'{pipeline.file_name}, sensitive: there is no field "{name}", so nothing would be masked.',
                    remedy=f'Did you mean "{fields[close[0]]}"?',
                    setting=("sensitive", position),
                )
            run.sensitive.extend(close)  # Here the field may only be empty today, so the run goes on.
            instead = "".join(f' "{fields[other]}" is masked in case that was meant.' for other in close)
            step.warn(f'No record has the sensitive field "{name}".{instead}', always_log=True)

    def _warn_of_lookups(self, pipeline: PipelineFile, step: Step) -> None:
        for warning in skipped_lookups(pipeline.settings):
            step.warn(warning, always_log=True)
        for lookup in self.run.frame.scope.lookups.values():
            if rejected := self.run.ledger.lookups[lookup.position].rejected:
                lost = counted(rejected, "record")
                step.warn(f'The lookup "{lookup.alias}" rejected {lost}, which nothing can match.', always_log=True)

    def _finished_lookup(
        self, entry: Entry, given: Mapping[str, str], hidden: Sequence[str] = (), link: _Link = None
    ) -> tuple[Lookup, LookupResult]:
        pipeline = self._relatives.load(entry.pipeline, given)
        parameters = pipeline.parameters(given)
        identity = (pipeline.name, tuple(sorted(parameters.items())))
        if identity not in self._finished:
            try:
                self._finished[identity] = self._run_lookup(entry.alias, pipeline, parameters, hidden, link)
            except DeltaDeskError as error:
                problem = f'The lookup "{entry.alias}" ({pipeline.file_name}) could not be read. {error.problem}'
                kind = SettingError if isinstance(error, SettingError) else DeltaDeskError
                raise kind(problem, error.effect, error.remedy, ("lookups", entry.position, "pipeline")) from error
        return self._finished[identity]

    def _run_lookup(
        self,
        alias: str,
        pipeline: PipelineFile,
        parameters: dict[str, str],
        hidden: Sequence[str],
        link: _Link,
    ) -> tuple[Lookup, LookupResult]:
        """A context of its own keeps its counts, rejects, file and checkpoint apart from the run's."""
        main, keep_out = self.run, self.keep_out.of_children(link) if self.keep_out and link is not None else None
        may_be_erased = bool(keep_out and not all(keep_out.own(name) for key in keep_out.keys for name in key))
        run = RunContext.new(
            main.environment,
            main.engine,
            pipeline=pipeline.name,
            number=main.number,
            parameters=parameters,
            sensitive=[*main.sensitive, *hidden],
            log=main.log,
            monitor=main.monitor,
            logged_errors=main.logged_errors,
            frame=Frame(
                prefix=f"{main.frame.prefix}Lookup {alias} > ",
                stage=self._stage,
                logged_as=main.frame.logged_as or main.pipeline,
                unnamed="all" if may_be_erased else "",
            ),
        )
        shaper = self.continued_in(run)
        shaper.keep_out = keep_out
        if link:
            pipeline = named_by(pipeline, [*link.values()])
        try:
            read = shaper.read(pipeline)
            dataset = shaper.transform(pipeline, read.records)
        finally:
            main.monitor.update(read=main.read, rejected=main.rejected_count)
            main.ledger.lookup_errors += filter(None, [errors_query(run), *run.ledger.lookup_errors])
        top, origin = dataset.top, dataset.origin
        if top.children:
            raise SettingError(
                f"A lookup must have flat records, and {top.type} has child records.",
                remedy="Add a Flatten step to it.",
            )
        records = main.engine.count(top.relation)
        result = LookupResult(alias, pipeline.name, records, rejected=run.rejected_count, steps=tuple(run.steps))
        if origin.file and origin.file.left_open:
            result = replace(result, file=origin.file)
        result = replace(result, garbled=garbled_names(run.ledger.file, run.ledger.lookups))
        source, lost = pipeline.settings.source, partial(rejected_keys, run)

        def identity() -> object:
            """A file's checksum saves a pass over records that nothing has touched since."""
            is_the_file = origin.file and not (pipeline.settings.transforms or read.corrected or run.ledger.kept_out)
            content = origin.file.sha256 if origin.file and is_the_file else _digest(main.engine, top)
            return pipeline.text, sorted(parameters.items()), [(c.name, c.type) for c in top.columns], content

        sparse = source.omits_empty_fields
        return Lookup(alias, top, 0, sparse, source.conventions, origin, lost, identity, may_be_erased), result


def _from_step(pipeline: PipelineFile, start: int, dataset: Dataset) -> PipelineFile:
    """As if `dataset` were its source."""
    settings = pipeline.settings
    source = settings.source.model_copy(update={"types": {}, "transaction_type": dataset.top.type})
    rest = settings.model_copy(update={"source": source, "transforms": settings.transforms[start:]})
    return replace(pipeline, settings=rest)


def _with_garbled_rows_masked(dataset: Dataset, step: Step) -> Dataset:
    """For the rejects, as such a row may hold an erased record or a piece of one."""
    garbled = step.engine.table(step.garbled)

    def masked(table: Table) -> Table:
        masks = {
            c.sql: f"if({c.sql} NOT NULL, '{MASK}', NULL)" if c.type == "VARCHAR" else "NULL" for c in table.columns
        }
        cells = (f"if(_root IN (FROM {garbled}), {mask}, {sql}) AS {sql}" for sql, mask in masks.items())
        return replace(
            table, relation=step.engine.view(f"SELECT {listed([SYSTEM_COLUMNS, *cells])} FROM {table.relation}")
        )

    return replace(dataset, top=dataset.top.map(masked)) if step.engine.count(garbled) else dataset


def _digest(engine: Engine, table: Table) -> object:
    """Of the records and their order, which decides between several matches."""
    cells = listed(["_row", *(f"coalesce({cell_of(c.sql, c.type)}, '')" for c in table.columns)])
    return engine.value(f"SELECT bit_xor(md5_number(concat_ws(chr(9), {cells}))) FROM {table.relation}")
