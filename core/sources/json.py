"""JSON and JSON Lines files."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from deltadesk.core.audit.step import Step
from deltadesk.core.config.settings import Jsonata
from deltadesk.core.connections.waiting import cancellably
from deltadesk.core.engine.dataset import Dataset, Origin, Table
from deltadesk.core.errors import DeltaDeskError
from deltadesk.core.sources.file_source import FileSource
from deltadesk.core.sources.file_state import last_bytes, version_of
from deltadesk.core.sources.json_bulk import bulk_table
from deltadesk.core.sources.json_envelope import array_at
from deltadesk.core.sources.json_values import JsonStream, parse_json, records_at
from deltadesk.core.sources.limits import MAX_JSON_DOCUMENT_BYTES
from deltadesk.core.sources.records import RecordsSource, records_dataset
from deltadesk.core.sources.text_files import UTF_8, Encoding, encoding_of, open_text

_RECORDS_BETWEEN_REPORTS = 2_000
_BLOCK_BYTES = 4_000_000


class JsonSource(RecordsSource, FileSource):
    """A JSON file with an array of objects, or a JSON Lines file with one object on each line."""

    label = "JSON file"
    suffixes = (".json", ".jsonl", ".ndjson")

    kind: Literal["json"] = "json"
    records: Jsonata | None = Field(
        None, title="Records", description="A JSONata path to the array of records, such as data.items."
    )
    encoding: Encoding = None

    def read_file(self, path: Path, step: Step) -> Dataset:
        encoding = encoding_of(path, self.encoding)
        in_bulk = encoding == UTF_8 and step.run.limit is None
        if self.records:
            if in_bulk and (table := self._array_in_bulk(path, self.records, step)):
                return Dataset(table, Origin(path.name))
            records = cancellably(step.run.monitor, lambda: records_at(self.records, self.document(path), path.name))
            counted = _reported(step, enumerate(records, 1), lambda number: number / len(records))
            return records_dataset(step, self, Origin(path.name), counted)
        with open_text(path, encoding) as file:
            stream, size = JsonStream(file, path.name), path.stat().st_size
            if in_bulk and (table := bulk_table(step, self, path, is_array=stream.is_array)):
                return Dataset(table, _origin_by_line(step, path, table) if stream.has_lines else Origin(path.name))
            numbered = stream if stream.has_lines else enumerate((value for _, value in stream), 1)
            origin = Origin(path.name, "line" if stream.has_lines else "record")
            return records_dataset(step, self, origin, _reported(step, numbered, lambda _: file.buffer.tell() / size))

    def document(self, path: Path) -> Any:
        """The whole file as one value, which a JSONata path needs."""
        _check_document_size(path)
        with open_text(path, encoding_of(path, self.encoding)) as file:
            return parse_json(file.read(), path.name)

    def _array_in_bulk(self, path: Path, records: str, step: Step) -> Table | None:
        _check_document_size(path)
        if not (array := array_at(records, path.read_bytes(), step.run.monitor.check)):
            return None
        alone = step.engine.scratch_file()
        alone.write_bytes(array)
        array.release()
        return bulk_table(step, self, alone, is_array=True)


def _check_document_size(path: Path) -> None:
    if path.stat().st_size > MAX_JSON_DOCUMENT_BYTES:
        raise DeltaDeskError(
            f"{path.name} is larger than {MAX_JSON_DOCUMENT_BYTES // 10**6:,} MB, the limit when records is set.",
            remedy="Export it as a plain array or as JSON Lines, which may be of any size.",
        )


def _origin_by_line(step: Step, path: Path, table: Table) -> Origin:
    """For a table read in bulk, whose `_line` counts records. The lines are looked up only if a message needs one."""
    engine, version = step.engine, version_of(path)

    def numbers() -> str:
        if version_of(path) == version:
            with path.open("rb") as file:
                lines = sum(block.count(b"\n") for block in iter(partial(file.read, _BLOCK_BYTES), b""))
            with open_text(path, UTF_8) as text:
                stream = JsonStream(text, path.name)
                if stream.is_array or lines + (last_bytes(path, 1) != b"\n") != engine.count(table.relation):
                    found = engine.load_lines((f"{line}\n" for line, _ in stream), {"number": "BIGINT"})
                    return engine.view(f"SELECT rowid + 1 AS _line, number FROM {found}")
        return engine.view(f"SELECT _line, _line AS number FROM {table.relation}")

    return Origin(path.name, "line", cache(numbers))


def _reported(
    step: Step, records: Iterable[tuple[int, Any]], fraction: Callable[[int], float]
) -> Iterator[tuple[int, Any]]:
    for number, record in enumerate(records, 1):
        if not number % _RECORDS_BETWEEN_REPORTS:
            step.run.monitor.update(fraction=min(fraction(number), 1))
            step.run.monitor.check()
        yield record
    step.run.monitor.update(fraction=None)
