"""A source that reads a file: a place gives the file, and a format reads it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar, TypeVar, cast

from pydantic import Field

from deltadesk.core.config.file_servers import FileConnection, FilePath
from deltadesk.core.config.names import fill
from deltadesk.core.config.settings import Text
from deltadesk.core.connections.registry import Connections
from deltadesk.core.engine.dataset import Dataset
from deltadesk.core.errors import DeltaDeskError
from deltadesk.core.findings.garbling import code_page_needed, is_garbled
from deltadesk.core.sources import SOURCES
from deltadesk.core.sources.base import Source
from deltadesk.core.sources.files.contents import Content, content_of
from deltadesk.core.sources.files.places import LocalPlace, Place
from deltadesk.core.sources.files.readable import ReadableFile
from deltadesk.core.sources.files.unpacking import unpacked
from deltadesk.core.steps.context import RunContext
from deltadesk.core.steps.monitor import Monitor
from deltadesk.core.steps.step import Step

T = TypeVar("T")
TABLE_KINDS: dict[Content, str] = {
    "text": "csv",
    "fixed_width": "fixed_width",
    "workbook": "excel",
    "xml_spreadsheet": "excel",
    "html": "excel",
}


class FileSource(Source):
    suffixes: ClassVar[tuple[str, ...]]

    path: FilePath = Field(
        title="File",
        description="The file to read, or its web address. With * or ? in it, the newest file that matches.",
    )
    connection: FileConnection = None
    member: Text | None = Field(
        None,
        title="File in the zip",
        description="Which to read if a zip file holds several. It may have * or ? in it.",
    )

    def is_elsewhere(self, parameters: Mapping[str, str]) -> bool:
        return bool(self.connection) or "://" in fill(self.path, parameters)

    def place(self, workspace: Path, parameters: Mapping[str, str]) -> Place:
        """Of a file that is not elsewhere."""
        return LocalPlace.from_setting(self.path, workspace, parameters)

    def place_elsewhere(
        self, connections: Connections, parameters: Mapping[str, str], monitor: Monitor, scratch: Callable[[], Path]
    ) -> Place:
        from deltadesk.core.sources.files.elsewhere import remote_place

        return remote_place(connections, self.connection, self.path, parameters, monitor, scratch)

    def place_for(self, run: RunContext) -> Place:
        """A run may have been given another file to read."""
        if run.file_override:
            return LocalPlace(run.file_override)
        if self.is_elsewhere(run.parameters):
            return self.place_elsewhere(
                run.environment.connections, run.parameters, run.monitor, run.engine.scratch_file
            )
        return self.place(run.environment.folder, run.parameters)

    def read(self, step: Step) -> Dataset:
        def read_table(reader: FileSource, file: ReadableFile) -> tuple[Dataset, bool | None, str | None]:
            dataset = reader.read_file(file, step)
            if guess := file.guessed_encoding:
                remedy = "If letters look wrong, choose the encoding."
                step.warn(f"{file.name} is not UTF-8, and was read as {guess}. {remedy}")
            return dataset, reader.is_open_ended(file), guess

        run = step.run
        if run.limit is not None:
            return self.peek(run, read_table)[0]
        read = partial(self._opened, run, read_table)
        (dataset, open_ended, guess), file = self.place_for(run).read(read, run.monitor)
        file = replace(file, open_ended=open_ended)
        if guess:
            garbled = is_garbled(run.engine, dataset.top, guess)
            file = replace(file, garbled=garbled, code_page=code_page_needed(run.engine, dataset.top, guess))
        return replace(dataset, origin=replace(dataset.origin, file=file))

    def peek(self, run: RunContext, look: Callable[["FileSource", ReadableFile], T]) -> T:
        """For a preview. `look` gets the unpacked file, and the source that reads what it holds."""
        return self.place_for(run).peek(partial(self._opened, run, look))

    def _opened(self, run: RunContext, use: Callable[["FileSource", ReadableFile], T], file: ReadableFile) -> T:
        file = unpacked(file, self.member, run.engine.scratch_file, run.monitor)
        return use(self.for_content(file), file)

    def for_content(self, file: ReadableFile) -> "FileSource":
        """Any kind of table stands in for another, with the settings that the two share."""
        if self.kind not in TABLE_KINDS.values():
            return self
        settings = {name: getattr(self, name) for name in self.model_fields_set - {"kind"}}
        content = content_of(file, settings.get("encoding"))
        if content not in TABLE_KINDS:
            raise DeltaDeskError(
                f"{file.name} is {'an XML document' if content == 'xml' else 'a Parquet file'}, not rows of cells.",
                remedy=f'Set kind to "{content}".',
                setting=("source", "kind"),
            )
        kind = TABLE_KINDS[content]
        is_settled = self.kind == "fixed_width" or settings.get("delimiter")
        if kind == self.kind or (kind != "excel" and is_settled):
            return self
        model = cast(type[FileSource], SOURCES[kind])
        return model.model_construct(**{name: settings[name] for name in settings.keys() & model.model_fields.keys()})

    def is_open_ended(self, file: ReadableFile) -> bool | None:
        """Whether its last record may have been cut off. None for a format that would show a cut by itself."""
        return None

    def read_file(self, file: ReadableFile, step: Step) -> Dataset:
        """Each format has its own. It need not know where the file came from."""
        raise NotImplementedError
