"""Finding what a steward typed. Letter case never counts, and accents count only if the text is typed with one."""

import unicodedata
from functools import cache

from deltadesk.core.engine.sql import literal

_END_OF_LATIN = 0x2200
_MARKS = r"[\x{300}-\x{36f}]"  # accents that are stored after their letter
_LONGEST_PATTERN = 200


def holds(text: str, sought: str) -> str:
    """SQL. A pattern is five times quicker than `strip_accents`."""
    if not sought.isascii() or len(sought) > _LONGEST_PATTERN:
        return f"contains(lower({text}), lower({literal(sought)}))"
    parts = (f"[{_spellings(one)}]{_MARKS}*" if one.isalpha() else rf"\x{ord(one):02x}" for one in sought.lower())
    return f"regexp_matches({text}, {literal(''.join(parts))})"


@cache
def _spellings(letter: str) -> str:
    characters = map(chr, range(_END_OF_LATIN))
    return "".join(one for one in characters if unicodedata.normalize("NFD", one.lower())[0] == letter)
