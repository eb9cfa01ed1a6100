"""What the cells of a table look like, which tells a record from a header, a total or a note."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

Row = Sequence[str]

# A number, a date or a time, which a column is hardly ever called.
VALUE = re.compile(
    r"[-+(]?(?:[$€£] ?)?\d[\d\s.,:/'TZ+-]*[%)€$£]?|\d\d?[- ][A-Za-z]{3}[- ]\d{2,4}"
    r"|-?\d[\d.,' ]*[.,]\d\d ?(?:EUR|USD|GBP|CHF)"
)
RULE_SIGNS = "-=_+*~|:─━═┼┬┴├┤┌┐└┘"
_RULE = re.compile(f"[{RULE_SIGNS} ]*")
_STROKE = re.compile(r"([-=_*~─━═])\1\1")
_NOTHING = re.compile(r"\W*|n/?a|n\.a\.|k\.a\.|nan|null|nil|none|unknown|missing|pending|tb[acd]|#\w.*", re.IGNORECASE)
_PARTICLE = re.compile("d[aeiou]s?|de[lnr]|l[aeo]s?|v[ao]n|[yeo]|of|the|and|und|et|bin|al|&")  # within a name
_DIGITS, _LETTERS = re.compile(r"\d+"), re.compile(r"[^\W\d_]+")
_CELLS_REMEMBERED = 4096


def filled(row: Row) -> list[str]:
    return [text for cell in row if (text := cell.strip())]


@lru_cache(maxsize=_CELLS_REMEMBERED)
def is_value(text: str) -> bool:
    return bool(VALUE.fullmatch(text))


@lru_cache(maxsize=_CELLS_REMEMBERED)
def is_word(text: str) -> bool:
    """Neither a value nor a usual way to say that there is none."""
    return not is_value(text) and not _NOTHING.fullmatch(text)


def is_rule(row: Row) -> bool:
    if not all(map(_RULE.fullmatch, map(str.strip, row))):
        return False
    cells = filled(row)
    return any(_STROKE.search(cell) or (cell.strip(":") == "--" and len(cells) > 1) for cell in cells)


@lru_cache(maxsize=_CELLS_REMEMBERED)
def form_of(text: str) -> str:
    """`AB-123` and `C-4` have the same."""
    return _DIGITS.sub("9", _LETTERS.sub("a", text[:200]))


@dataclass(frozen=True)
class Look:
    """What the records hold in one column."""

    texts: Sequence[str]  # of the filled cells
    always_filled: bool

    @classmethod
    def of(cls, column: Sequence[str]) -> "Look":
        texts = filled(column)
        return cls(texts, 0 < len(texts) == len(column))

    @cached_property
    def holds_values(self) -> bool:
        values = sum(map(is_value, self.texts))
        return values > 0 and (values == len(self.texts) or values >= 4 * sum(map(is_word, self.texts)))

    @cached_property
    def forms(self) -> frozenset[str]:
        return frozenset(map(form_of, self.texts))

    @cached_property
    def holds_codes(self) -> bool:
        forms = map(form_of, self.texts)
        return self.holds_values or (bool(self.texts) and all("9" in form and " " not in form for form in forms))

    def has(self, sign: str) -> bool:
        """Whether any of its cells has this sign. 9 is any digit."""
        return any(sign in form for form in self.forms)

    def knows(self, text: str) -> bool:
        """Whether `text` is surely one of its numbers or codes."""
        return is_value(text) if self.holds_values else "9" in (form := form_of(text)) and form in self.forms

    def is_foreign(self, text: str) -> bool:
        """Whether `text` is plainly something else. A new kind of code, or a long name, is not."""
        if not is_word(text):
            return False
        if self.holds_codes:
            return "9" not in (form := form_of(text)) or " " in form
        longest = max((known.count(" ") + 1 for known in self.forms), default=0)
        words = text.split()
        telling = [word for word in words if not _PARTICLE.fullmatch(word)]
        is_sentence = sum(word.islower() for word in telling) * 2 >= len(telling)
        return is_sentence and len(words) > max(2 * longest, 2)


def looks_of(rows: Iterable[Row], width: int) -> list[Look]:
    padded = [[*row, *[""] * (width - len(row))] for row in rows]
    return [Look.of([row[place] for row in padded]) for place in range(width)]
