"""CSV and TSV files."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from deltadesk.core.engine.dataset import Column, Dataset, top_table
from deltadesk.core.sources.files.csv.body import BodyReader
from deltadesk.core.sources.files.csv.broken import BrokenRows
from deltadesk.core.sources.files.csv.dialect import CsvText, Layout, find_layout
from deltadesk.core.sources.files.non_records.rows import ROWS_AT_THE_ENDS
from deltadesk.core.sources.files.readable import Encoding, ReadableFile, encoding_of, open_text, wrong_encoding
from deltadesk.core.sources.files.records import records_of
from deltadesk.core.sources.files.shape import TabularSource, names_found
from deltadesk.core.sources.files.sketch import sketch_of
from deltadesk.core.sources.files.source import FileSource
from deltadesk.core.sources.limits import MAX_RECORD_CHARACTERS, record_too_long
from deltadesk.core.steps.naming import masked_fields
from deltadesk.core.steps.step import Step

_HEAD_CHARACTERS = 256 * 1024


def _one_character(delimiter: str) -> str:
    delimiter = "\t" if delimiter.lower() in ("tab", "\\t") else delimiter
    if len(delimiter) != 1 or delimiter in '"\r\n\0':
        raise ValueError('It must be one character other than a quotation mark or a line break, or the word "tab".')
    return delimiter


class CsvSource(TabularSource, FileSource):
    """A text file with one record on each line, such as a CSV or TSV export."""

    label = "CSV file"
    suffixes = (".csv", ".tsv", ".tab", ".txt")

    kind: Literal["csv"] = "csv"
    delimiter: Annotated[str, AfterValidator(_one_character)] | None = Field(
        None, title="Separator", description='The character between cells, or "tab". Default: as found.'
    )
    encoding: Encoding = None
    quotes: bool = Field(
        True, title="Quoted cells", description="Quotation marks around a cell are not part of its text."
    )
    uneven_rows: Literal["read", "error"] | None = Field(
        None,
        title="Uneven rows",
        description="What to do with a row that lacks cells, or has extra empty ones. "
        "Default: an error if the other rows are regular or a column is sensitive.",
    )

    def read_file(self, file: ReadableFile, step: Step) -> Dataset:
        engine = step.engine
        encoding = encoding_of(file, self.encoding)
        if sketch := sketch_of(step):
            sketch.encoding = encoding.removesuffix("-sig")
        layout = self._layout(file, encoding, step)
        header = layout.header
        self.check_header(step, header, layout.rows, layout.lines.__getitem__, f"{file.name}, line")
        columns = [Column(name, engine.name("c")) for name in self.names_in(step.run, header, file.name)]
        text = CsvText(file, encoding, layout, step.run.monitor)
        text.check_filled_to_the_end()
        ends = ROWS_AT_THE_ENDS + (self.footer_rows or 0)
        body = BodyReader(step.run, text, columns, trim=self.trim, ends=ends).read()
        table = top_table(engine, self.transaction_type, body.table, columns, body.line, body.row)
        # In an uneven row, a sensitive value may have slipped into a column that is not masked.
        is_sensitive = names_found([column.name for column in columns], masked_fields(step.run.sensitive))
        uneven = self.uneven_rows or ("error" if is_sensitive else None)
        broken = BrokenRows(engine, text, body, columns, uneven, step.run.skipping)
        dataset = records_of(step, self, table, header, body.origin, broken.facts, keep=broken.overflowing)
        if faults := broken.faults(dataset.top.relation, whole=step.run.limit is None):
            step.flag(dataset, dataset.top, faults, garbled=True)
        return dataset

    def is_open_ended(self, file: ReadableFile) -> bool:
        return not file.ends_with_line_end()

    def _layout(self, file: ReadableFile, encoding: str, step: Step) -> Layout:
        with open_text(file, encoding) as text:
            head = text.read(_HEAD_CHARACTERS)
            last_line = text.readline(MAX_RECORD_CHARACTERS)
        if "\0" in head.partition("\n")[0] or head.startswith("%PDF-"):
            raise wrong_encoding(file, "does not look like a text file")
        if len(last_line) == MAX_RECORD_CHARACTERS and "\n" not in head and "\r" not in head:
            raise record_too_long(f"{file.name}, line 1")
        head += last_line
        layout = find_layout(
            head if head.endswith(("\n", "\r")) else head + "\n",
            file.name,
            self,
            delimiter=self.delimiter,
            quotes=self.quotes,
            expected=self.expected_names(step.run),
        )
        if layout is None:
            raise self.no_header(file.name)
        return layout
