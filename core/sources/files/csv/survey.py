"""What the bytes of a CSV file show, which is several times quicker than asking it of each cell."""

from codecs import BOM_UTF8
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from deltadesk.core.sources.files.shape import SPACES
from deltadesk.core.steps.monitor import Monitor

LONGEST_LINE_BYTES = 2_000_000  # that DuckDB is given to read
_LONG_LINE_BYTES = LONGEST_LINE_BYTES // 2
_BLOCK_BYTES = 256 * 1024
_LAST_PLAIN_BYTE = 0xCB  # In UTF-8, higher ones begin the letters from U+0300 on, which may compose or be spaces.
_NO_BREAK_SPACE = "\xa0".encode()


@dataclass(frozen=True)
class Survey:
    is_tidy: bool  # It is in NFC, its only spaces are plain ones, and none stands before the end of a cell.
    lines: int | None  # unless they were not counted, or end in several ways


def survey(path: Path, delimiter: str, monitor: Monitor, *, tidy: bool, lines: bool, blocks: int | None) -> Survey:
    """Of a UTF-8 file, or its first `blocks`. `tidy` and `lines` say which of the answers are wanted."""
    tidy = tidy and (delimiter == "\t" or "!" <= delimiter <= "~")
    kinds, feeds, returns = _kinds_of_bytes(delimiter), 0, 0
    with path.open("rb") as file:
        before = b""
        for block in islice(iter(lambda: file.read(_BLOCK_BYTES), b""), blocks):
            if not (tidy or lines):
                break
            monitor.check()
            tidy = tidy and _is_tidy(before + block if before else block.removeprefix(BOM_UTF8), kinds)
            if lines:
                feeds += _count(block, b"\n")
                returns += _count(block, b"\r")
            before = block[-1:]
    is_counted = lines and returns in (0, feeds)
    return Survey(tidy and before != b" ", feeds + (before != b"\n") if is_counted else None)


def has_long_line(path: Path) -> bool:
    """True if a line is too long for DuckDB, and for some that are half as long. It only reads here and there."""
    with path.open("rb") as file:
        for start in range(0, path.stat().st_size, _LONG_LINE_BYTES):
            file.seek(start)
            line = file.readline(_LONG_LINE_BYTES)
            if len(line) == _LONG_LINE_BYTES and not line.endswith(b"\n") and b"\r" not in line:
                return True
    return False


def trimmed_if_tidy(text: str) -> str:
    """SQL that does what `trimmed` does, for a cell of a tidy file."""
    return f"""
        CASE WHEN {text} >= '!' THEN {text} WHEN {text} = '' THEN NULL
             WHEN ltrim({text}) >= '!' THEN ltrim({text}) ELSE nullif(ltrim({text}, e' \\t\\r\\n'), '') END"""


def _kinds_of_bytes(delimiter: str) -> bytes:
    """`?` for a byte that no tidy file has, `,` for one that may end a cell, a space for itself, `a` for the rest."""
    kinds = bytearray(b"a" * (_LAST_PLAIN_BYTE + 1)).ljust(256, b"?")
    for signs, kind in ((SPACES, "?"), (" ", " "), (f'{delimiter}"\r\n', ",")):
        for sign in filter(str.isascii, signs):
            kinds[ord(sign)] = ord(kind)
    return bytes(kinds)


def _is_tidy(block: bytes, kinds: bytes) -> bool:
    seen = block.translate(kinds)
    has_no_break_space = _NO_BREAK_SPACE[-1] in block and _NO_BREAK_SPACE in block  # One byte is found sooner.
    return not (b"?" in seen or has_no_break_space or seen.rfind(b" ,") >= 0)  # Backwards is twice as quick.


def _count(block: bytes, byte: bytes) -> int:
    """Quicker than `bytes.count`."""
    return len(block) - len(block.replace(byte, b"")) if byte in block else 0
