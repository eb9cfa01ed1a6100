"""For the pipeline editor: previews and checks of settings that are not saved yet.

`name` is the pipeline's name, `values` the plain content of its file, and `step` a step's place there.
"""

import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import duckdb

from deltadesk.core.api.base import Access, ApiPart
from deltadesk.core.api.editing_views import (
    Completion,
    Completions,
    ExpressionCheck,
    FieldInfo,
    Grid,
    Grids,
    PreviewRow,
    Problem,
    StepPreview,
    StepShape,
    SummaryCheck,
    TypeInfo,
    fields_of,
    table_named,
    types_of,
)
from deltadesk.core.api.editing_words import completions_for, step_names, try_expression
from deltadesk.core.audit.monitor import Monitor
from deltadesk.core.audit.summary import doubts, expand
from deltadesk.core.engine.dataset import Dataset
from deltadesk.core.engine.expression_tree import ExpressionError
from deltadesk.core.errors import DeltaDeskError, SettingPath
from deltadesk.core.pipelines import report_groups as groups
from deltadesk.core.pipelines.checking import check_expression
from deltadesk.core.pipelines.previewing import Sample, Trial, draft
from deltadesk.core.pipelines.structure import step_tables
from deltadesk.core.results import Counters
from deltadesk.core.runs.failures import explained
from deltadesk.core.transforms import recipes as forms
from deltadesk.core.transforms.evaluation import parsed
from deltadesk.core.transforms.recipes import Recipe, RecipeInput, Recognised

__all__ = [
    "Completion", "Completions", "Editing", "ExpressionCheck", "FieldInfo", "Grid", "PreviewRow",
    "Problem", "Recipe", "RecipeInput", "Recognised", "StepPreview", "StepShape", "SummaryCheck", "TypeInfo",
]  # fmt: skip

Values = Mapping[str, Any]
_REGROUPING = ("hierarchy", "flatten", "pipeline")


@dataclass
class _Reached:
    """How far a trial got."""

    settings: Values  # the step's own
    trial: Trial | None = None
    before: Dataset | None = None
    after: Dataset | None = None
    index: int = 0  # the step's place among the run's
    counters: Mapping[str, Counters] = field(default_factory=dict)
    error: DeltaDeskError | None = None


class Editing(ApiPart):
    report_groups = staticmethod(groups.report_groups)
    add_group = staticmethod(groups.add_group)
    rename_group = staticmethod(groups.rename_group)
    move_group = staticmethod(groups.move_group)
    delete_group = staticmethod(groups.delete_group)
    step_names = staticmethod(step_names)
    build = staticmethod(forms.build)
    message = staticmethod(forms.message)
    recognise = staticmethod(forms.recognise)

    def __init__(self, access: Access) -> None:
        super().__init__(access)
        self._sample: Sample | None = None
        self._stale = False
        self._turn = threading.Lock()
        self._under_way: set[Monitor] = set()

    @staticmethod
    def recipes(purpose: forms.Purpose) -> tuple[Recipe, ...]:
        return forms.RECIPES[purpose]

    def preview(
        self, name: str, values: Values, step: SettingPath, transaction_type: str | None = None, rows: int = 50
    ) -> StepPreview:
        """Every step rejects here, so that an error shows on its record and the others still show too."""
        with self._reaching(name, values, step) as reached:
            trial, before, after, settings = reached.trial, reached.before, reached.after, reached.settings
            if trial is None or not (before or after):
                return StepPreview(error=reached.error)
            grids, own_type = Grids(trial.run, reached.index, rows), settings.get("transaction_type")
            old = table_named(before, transaction_type, own_type) if before else None
            new = table_named(after, transaction_type, settings.get("parent_type"), own_type) if after else None
            renumbered = settings.get("kind") in _REGROUPING or settings.get("records") in ("rejected", "all")
            paired = new if old and new and old.type == new.type and not renumbered else None
            old_grid = grids.before(old, paired) if old else None
            new_grid = None
            if new:
                new_grid = grids.after(new, before, old_grid if paired else None) if before else grids.of_source(new)
            types = dict.fromkeys(info.name for dataset in (after, before) for info in types_of(dataset))
            lookups, notes = tuple(trial.run.lookups), grids.notes()
            return StepPreview(
                old_grid, new_grid, tuple(types), reached.error, notes, lookups, trial.sampled, bool(paired)
            )

    def shape(self, name: str, values: Values, step: SettingPath) -> StepShape:
        """It lacks what cannot be known yet. `preview` says why."""
        with self._reaching(name, values, step) as reached:
            lookups = reached.trial.run.frame.scope.lookups.values() if reached.trial else ()
            return StepShape(
                types_of(reached.before),
                types_of(reached.after or reached.before, reached.before),
                {lookup.alias: fields_of(lookup.table) for lookup in lookups},
                tuple(values.get("parameters", ())),
            )

    @staticmethod
    def completions(shape: StepShape, values: Values, step: SettingPath) -> Completions:
        return completions_for(shape, _settings_at(values, step))

    def check_expression(
        self, name: str, values: Values, step: SettingPath, text: str, field: str | None = None, condition: bool = False
    ) -> ExpressionCheck:
        """`field` is the field of a map that the expression is for, which sees the fields before it."""
        try:
            parsed(text)
            with suppress(DeltaDeskError):  # It is not this expression's fault, and shows among the problems.
                pipeline = draft(name, values, 0)
                check_expression(text, pipeline.settings, pipeline.parameters())
            with self._reaching(name, values, step, through=False) as reached:
                if not (reached.trial and reached.before):
                    return ExpressionCheck(problems=(f"It cannot be tried on records yet. {reached.error}",))
                return try_expression(reached.trial.run, reached.before, reached.settings, text, field, condition)
        except ExpressionError as error:
            return ExpressionCheck(str(error), error.position)

    def check_summary(self, name: str, values: Values, step: SettingPath, text: str) -> SummaryCheck:
        """The figures are those of the preview. What a cache write or an output would change counts as 0."""
        with self._reaching(name, values, step) as reached:
            if not (reached.trial and (dataset := reached.after or reached.before)):
                return SummaryCheck(warnings=(f"The summary cannot be tried on records yet. {reached.error}",))
            engine = reached.trial.run.engine
            counters = reached.counters or {t.type: Counters(engine.count(t.relation)) for t in dataset.top.walk()}
            return SummaryCheck(tuple(expand(text, engine, counters, dataset)), tuple(doubts(text, counters, dataset)))

    def refresh(self) -> None:
        """The next preview reads the source and the lookups again."""
        self._stale = True

    def cancel(self) -> None:
        """Stop the calls under way, which then raise `Cancelled`."""
        for monitor in tuple(self._under_way):
            monitor.cancel()

    @contextmanager
    def _reaching(self, name: str, values: Values, step: SettingPath, *, through: bool = True) -> Iterator[_Reached]:
        monitor, reached = Monitor(), _Reached(_settings_at(values, step))
        self._under_way.add(monitor)
        try:
            with self._turn, ExitStack() as watch:
                monitor.check()
                try:
                    sample = self._sampled(name, values, monitor)
                    watch.enter_context(monitor.watching(sample.engine))
                    _advance(reached, sample.trial(monitor), name, values, step, through)
                except DeltaDeskError as error:
                    reached.error = error
                except duckdb.Error as error:
                    monitor.check()
                    reached.error = explained(error)
                yield reached
        except duckdb.Error as error:
            monitor.check()
            raise explained(error) from error
        finally:
            self._under_way.discard(monitor)

    def _sampled(self, name: str, values: Values, monitor: Monitor) -> Sample:
        environment, source = self._environment, draft(name, values, 0)
        key = tuple(part for part in (values.get("cache") or {}).get("key", ()) if isinstance(part, str))
        stale, self._stale = self._stale, False
        if self._sample and (stale or not self._sample.serves(environment, source, key)):
            self._sample.close()
            self._sample = None
        self._sample = self._sample or Sample(environment, source, key, monitor)
        return self._sample


def _settings_at(values: Values, step: SettingPath) -> Values:
    return dict(step_tables(values)).get(tuple(step), {})


def _advance(reached: _Reached, trial: Trial, name: str, values: Values, step: SettingPath, through: bool) -> None:
    reached.trial = trial
    if step[0] != "source":
        earlier = int(step[1]) if step[0] == "transforms" else len(values.get("transforms", ()))
        trial.transform(draft(name, values, earlier))
        reached.before, reached.index = trial.dataset, len(trial.run.steps)
        if not through:
            return
        if step[0] == "transforms":
            trial.transform(draft(name, values, earlier + 1), earlier)
        elif step[0] == "cache":
            trial.admit(draft(name, values, earlier, step))
        else:
            trial.deliver(reached.settings.get("records"))
    reached.after = trial.dataset
    reached.counters = next((result.counters for result in trial.run.steps[reached.index :]), {})
