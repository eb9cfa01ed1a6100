"""Cutting the array of records out of a JSON document, so that it can be read as a file of its own."""

import codecs
import re
from collections.abc import Callable
from functools import cache

from deltadesk.core.errors import DeltaDeskError
from deltadesk.core.sources.json_values import parse_json
from deltadesk.core.sources.limits import MAX_NESTING

_NAME = r"(?!(?:true|false|null|and|or|in)\b)[A-Za-z_]\w*|`[^`]+`"
_TEXT = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_PARTS_BETWEEN_CHECKS = 20_000
_UP_TO_AN_ARRAY = re.compile(rb'(?:[^"\[]++|%s)*+\[' % _TEXT)


def array_at(path: str, document: bytes, check: Callable[[], None]) -> memoryview | None:
    """The array's text, if the JSONata `path` is only names, and all that stands around the array is sound."""
    if not re.fullmatch(rf"(?:{_NAME})(?:\.(?:{_NAME}))*", path.strip()):
        return None
    view, arrays, outline = memoryview(document), list[memoryview](), []
    at = len(codecs.BOM_UTF8) if document.startswith(codecs.BOM_UTF8) else 0
    while before := _UP_TO_AN_ARRAY.match(document, at):
        if (at := _end_of_array(document, before.end(), check)) < 0:
            return None
        outline.append(b"%s%d]" % (before[0], len(arrays)))  # Each array's number stands in for its items.
        arrays.append(view[before.end() - 1 : at])
    try:
        found = parse_json(b"".join([*outline, view[at:]]).decode(), "")
        for name in re.findall(_NAME, path):
            found = found.get(name.strip("`")) if isinstance(found, dict) else None
        if not isinstance(found, list):
            return None
        wanted = arrays.pop(found[0])
        for other in arrays:
            check()
            parse_json(str(other, "utf-8"), "")
    except (DeltaDeskError, UnicodeError):
        return None
    return wanted


def _end_of_array(document: bytes, at: int, check: Callable[[], None]) -> int:
    """`at` follows its opening bracket. Gives what follows the closing one, or -1 if there is none."""
    while stretch := _stretch().match(document, at):
        check()
        at = stretch.end()
    return at + 1 if document.startswith(b"]", at) else -1


@cache
def _stretch() -> re.Pattern[bytes]:
    """Matches the inside of an array, but only so much at a time that Cancel is felt."""
    part = rb'[^"\[\]]++|%s' % _TEXT
    inner = part
    for _ in range(MAX_NESTING):
        inner = rb"%s|\[(?:%s)*+\]" % (part, inner)
    return re.compile(rb"(?:%s){1,%d}+" % (inner, _PARTS_BETWEEN_CHECKS))
