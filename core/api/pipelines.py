"""Listing, checking, creating and deleting pipelines."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from deltadesk.core.api.base import ApiPart
from deltadesk.core.config.names import with_any_date
from deltadesk.core.errors import DeltaDeskError, SettingError
from deltadesk.core.pipelines.files import (
    PipelineFile,
    load_pipeline,
    pipeline_from_text,
    pipeline_names,
    pipeline_path,
)
from deltadesk.core.pipelines.model import LookupSettings
from deltadesk.core.policy.stored_results import shown_results
from deltadesk.core.results import Kind, RunResult, Status
from deltadesk.core.sources.files.source import FileSource
from deltadesk.core.store import runs, tables
from deltadesk.core.transforms.pipeline import PipelineTransform

if TYPE_CHECKING:
    from deltadesk.core.upkeep.approving import Outcome
    from deltadesk.core.upkeep.renaming import RenameEffects

_RECENT_RUNS = 20


@dataclass(frozen=True)
class PipelineInfo:
    name: str
    error: DeltaDeskError | None = None  # why it cannot run
    description: str = ""
    source_kind: str = ""
    source_label: str = ""
    file: str | None = None  # the path setting, if it reads a file
    object: str | None = None
    parameters: dict[str, str] = field(default_factory=dict)
    recent: tuple[RunResult, ...] = ()  # newest first
    last_read: datetime | None = None  # the start of the last run that brought the data up to date
    uses: tuple[str, ...] = ()  # the pipelines of its lookups and its children, as they are written
    file_connection: str | None = None  # whose server has the file

    def pattern_to_follow(self, given: Path | None = None) -> str:
        """A path that takes each new file named as `given`, or as its own, with a later date. Or nothing."""
        if not self.file or any(sign in f"{self.file} {given or ''}" for sign in ("*", "?", "${", "://")):
            return ""
        if given and self.file_connection:
            return ""
        file = given or Path(self.file)
        return file.with_name(pattern).as_posix() if (pattern := with_any_date(file.name)) else ""


class Pipelines(ApiPart):
    def names(self) -> list[str]:
        self._access.finish_interrupted()
        return pipeline_names(self._access.folder)

    def all(self, *, checked: bool = True) -> list[PipelineInfo]:
        return [self.info(name, checked=checked) for name in self.names()]

    def info(self, name: str, *, checked: bool = True) -> PipelineInfo:
        """Unless `checked`, its `error` is only of a file that cannot be read, and no expression is parsed."""
        store, own = self._environment.store, runs.of_pipeline(name)
        recent = tuple(shown_results(self._environment, runs.find(store, own, limit=_RECENT_RUNS)))
        current = runs.has_status((Status.SUCCEEDED, Status.PARTIAL, Status.HALTED)) & (tables.runs.c.kind == Kind.RUN)
        with store.reading() as connection:
            last_read = connection.scalar(
                sa.select(tables.runs.c.started).where(own, current).order_by(tables.runs.c.id.desc()).limit(1)
            )
        try:
            pipeline = load_pipeline(self._access.folder, name)
            object_name = pipeline.object_name()
        except DeltaDeskError as error:
            return PipelineInfo(name, error, recent=recent, last_read=last_read)
        source, parts = pipeline.settings.source, (*pipeline.settings.lookups, *pipeline.settings.transforms)
        return PipelineInfo(
            name,
            self.check(name) if checked else None,
            pipeline.settings.description,
            source.kind,
            source.label,
            source.path if isinstance(source, FileSource) else None,
            object_name,
            pipeline.parameters(),
            recent,
            last_read,
            tuple(part.pipeline for part in parts if isinstance(part, LookupSettings | PipelineTransform)),
            file_connection=source.connection if isinstance(source, FileSource) else None,
        )

    def check(self, name: str) -> DeltaDeskError | None:
        try:
            self._check(load_pipeline(self._access.folder, name))
        except DeltaDeskError as error:
            return error
        return None

    def check_values(self, name: str, values: Mapping[str, Any]) -> DeltaDeskError | None:
        """Check settings that are not saved yet."""
        from deltadesk.core.config.saving import render

        try:
            pipeline_path(self._access.folder, name)
            self._check(pipeline_from_text(name, render(values)))
        except DeltaDeskError as error:
            return error
        return None

    def create(self, name: str, values: Mapping[str, Any]) -> None:
        """Only a pipeline that can run. `Drafts.create` takes any."""
        from deltadesk.core.api.drafts import Drafts

        if error := self.check_values(name, values):
            raise error
        Drafts(self._access).create(name, values)

    def follow_dated_names(self, name: str, given: Path | None = None) -> str:
        """Save `pattern_to_follow` as the source's file, and return it."""
        from deltadesk.core.api.drafts import Drafts

        drafts, folder = Drafts(self._access), self._access.folder
        version = drafts.saved(name)
        given = given.relative_to(folder) if given and given.is_relative_to(folder) else given
        if not (version and (pattern := self.info(name, checked=False).pattern_to_follow(given))):
            raise SettingError(f"{name} does not read one file with a date in its name.", "Nothing was changed.")
        version.content.values["source"]["path"] = pattern
        drafts.save(name, version)
        return pattern

    def effects_of_rename(self, name: str) -> "RenameEffects":
        from deltadesk.core.upkeep.renaming import effects_of

        return effects_of(self._environment, name)

    def rename(self, old: str, new: str, note: str = "") -> "Outcome":
        """It keeps its history and its outputs' places, and other pipelines follow. It may wait for a second person."""
        from deltadesk.core.upkeep.renaming import rename

        return rename(self._environment, old, new, note)

    def delete(self, name: str, note: str = "") -> None:
        """Its runs and its object stay. `Removal.delete_with_history` can take them too."""
        from deltadesk.core.upkeep.dropping import delete_pipeline

        delete_pipeline(self._environment, name, note)

    def _check(self, pipeline: PipelineFile) -> None:
        from deltadesk.core.pipelines.checking import check_pipeline
        from deltadesk.core.runs.surroundings import check_outputs

        check_pipeline(pipeline, self._environment)
        check_outputs(pipeline, self._environment)
