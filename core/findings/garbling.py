"""A file's code page is a guess, and new records have no old values to show that it was wrong."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from deltadesk.core.cache.plan import REAL
from deltadesk.core.engine.dataset import Table
from deltadesk.core.engine.engine import Engine
from deltadesk.core.engine.sql import listed
from deltadesk.core.results import LookupResult, Objection, RunResult, SourceFile

if TYPE_CHECKING:
    from deltadesk.core.cache.planning import Planned

_MOST_TRIED = 200
_WESTERN = "cp1252"  # Release 0.1.0 knew no other, so a table without a guess of its own is taken to be in it.
_ONLY_ACCENTS = re.compile(r"(?<![A-Za-z\xc0-\u024f])[\xc0-\u024f]{4,}+(?![A-Za-z])")
# What Windows-1252 makes of the Polish ł, ą, ż, ź and Ł. A cubic metre is no such word.
_SIGN_IN_A_WORD = re.compile(r"(?<=[A-Za-zó])(?:(?<!m)³|[¹¿])[a-zó]|[a-z]Ÿ|£[aóu][a-z]")
_SELDOM = 0.1  # of the records with accents


def is_garbled(engine: Engine, top: Table, code_page: str) -> bool:
    """Whether the records with accents spell UTF-8, or have words that no language has, as Greek or Polish then do."""
    texts = [text for query in _accented(top) for text in engine.column(f"{query} LIMIT {_MOST_TRIED}")]
    garbled = sum(_is_utf_8(text.encode(code_page, "replace")) or bool(_ONLY_ACCENTS.search(text)) for text in texts)
    with_signs = sum(bool(_SIGN_IN_A_WORD.search(text)) for text in texts)
    return 2 * garbled >= len(texts) > 0 or with_signs > _SELDOM * len(texts)


def code_page_needed(engine: Engine, top: Table, guess: str) -> str:
    """A wrong guess that did no harm must not vouch for the next run's."""
    found = (f"FROM ({query}) WHERE {_reads_otherwise('text', guess, _WESTERN)} LIMIT 1" for query in _accented(top))
    return guess if guess != _WESTERN and any(map(engine.rows, found)) else _WESTERN


def _accented(top: Table) -> Iterator[str]:
    """A query (text) for each table, of its records that are not ASCII."""
    for table in top.walk():
        texts = ["''", *(column.sql for column in table.columns if column.type in ("VARCHAR", "JSON"))]
        accented = " OR ".join(f"strlen({text}) > length({text})" for text in texts)
        yield f"SELECT concat_ws(' ', {listed(texts)}) AS text FROM {table.relation} WHERE {accented}"


def _is_utf_8(raw: bytes) -> bool:
    """A code page's letters seldom are by chance."""
    return not raw.isascii() and raw.decode(errors="ignore").encode() == raw


def _reads_otherwise(text: str, one: str, other: str) -> str:
    """SQL that is true for text with a letter that the two code pages do not write alike."""
    letters = ({bytes([code]).decode(page, "ignore") for page in (one, other)} for code in range(128, 256))
    alike = "".join(readings.pop() for readings in letters if len(readings) == 1)
    return rf"regexp_matches({text}, '[^\x00-\x7f{alike}]')"


def garbled_names(file: SourceFile | None, lookups: Iterable[LookupResult]) -> tuple[str, ...]:
    own = [file.name] if file and file.garbled else []
    return tuple(dict.fromkeys([*own, *(name for lookup in lookups for name in lookup.garbled)]))


def garbled_files(engine: Engine, result: RunResult, planned: "Planned | None") -> Iterator[Objection]:
    """A cache write that writes no accents goes on."""
    accented = f"operation <> 'delete' AND {REAL} AND strlen(after) > length(after)"
    for name in garbled_names(result.file, result.lookups):
        if engine.count(planned.plan.changes, accented) if planned else result.read:
            yield Objection(
                "garbled",
                f"{name} gives garbled letters. It seems to be in another encoding than was found, or in two. "
                "Set encoding, or export it again, all in UTF-8.",
            )


def another_code_page(
    engine: Engine, file: SourceFile, last: SourceFile | None, planned: "Planned | None"
) -> Iterator[Objection]:
    """For a table that has been written before. A cache write goes on if both code pages would write the same."""
    known = (last and last.code_page) or _WESTERN
    if file.code_page in (None, known) or file.garbled or not (planned or last):
        return
    differs = _reads_otherwise("after", str(file.code_page), known)
    if not planned or engine.count(planned.plan.changes, f"operation <> 'delete' AND {REAL} AND {differs}"):
        yield Objection(
            "garbled",
            f"{file.name} was read as {file.code_page}, which gives other letters than {known}. "
            "It may be in another encoding than was found. Check its letters, and set encoding.",
        )
