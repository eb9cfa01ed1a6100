"""Keeping sensitive values out of what a destination says about them."""

from itertools import groupby

from deltadesk.core.audit.problems import MASK
from deltadesk.core.cache.encoding import cell_at, split
from deltadesk.core.cache.objects import ObjectState
from deltadesk.core.engine.cell_sql import cell_text
from deltadesk.core.engine.sql import listed, literal

_SHORTEST_FRAGMENT = 5
_TEXT = r'"(?:[^"\\]|\\.)*"'
_VALUE = f"(?:{_TEXT}:)?({_TEXT}|-?[0-9.]+|true|false)"  # in JSON, after any name


def sensitive_values(state: ObjectState) -> str:
    """SQL over an event for the list of its sensitive values, before and after, and of those nested in them."""
    slots = [slot for slot, field in enumerate(state.fields) if field.sensitive]
    found = (cell_at(split(record), slot) for record in ("before", "after") for slot in slots)
    cells = listed(f"regexp_extract_all({cell}, '{_VALUE}', 1)" for cell in found)
    return f"list_distinct([{cell_text('cell')} FOR cell IN flatten([{cells}]::VARCHAR[][])])"


def may_be_quoted(value: str, text: str) -> str:
    """SQL that is true of every value, in lower case, of which `masked` could find something in `text`."""
    text = text.lower()
    pieces = {text[start : start + _SHORTEST_FRAGMENT] for start in range(len(text) - _SHORTEST_FRAGMENT + 1)}
    pattern = "|".join("".join(f"\\x{{{ord(letter):x}}}" for letter in piece) for piece in sorted(pieces))
    return f"contains({literal(text)}, {value}) OR regexp_matches({value}, {literal(pattern or '$^')})"


def masked(text: str, values: list[str]) -> str:
    """Servers shorten and respell the values that they quote, so fragments of a value are hidden too."""
    whole = "\0".join(values).lower()
    sizes = {min(len(value), _SHORTEST_FRAGMENT) for value in values if value}
    short = {value.lower() for value in values}
    hidden = [False] * len(text)
    for size in sizes:
        for start in range(len(text) - size + 1):
            piece = text[start : start + size].lower()
            alone = not text[start - 1 : start].isalnum() and not text[start + size : start + size + 1].isalnum()
            is_quoted = piece in whole if size == _SHORTEST_FRAGMENT else (alone and piece in short)
            if is_quoted:
                hidden[start : start + size] = [True] * size
    runs = groupby(zip(text, hidden, strict=True), key=lambda pair: pair[1])
    return "".join(MASK if hide else "".join(letter for letter, _ in letters) for hide, letters in runs)
