"""Taking JSON apart in DuckDB without changing a number.

Its parser reads a fraction as a float, so a number that might not come back as written passes through as marked text.
"""

import os
from collections.abc import Callable

from deltadesk.core.engine.readings import let
from deltadesk.core.engine.sql import literal

TEXT = r'"(?:[^"\\]|\\.)*"'
NUMBER = r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?"

MARK = f'"#{os.urandom(8).hex()}'  # No data can hold it.
# Over 14 digits, an exponent, a zero at the end, a fraction that would get an exponent, a huge number, or minus zero.
_REWRITTEN = r"(?:^|[:,\[])\s*(?:-?(?:\d{8,}\.|\d+\.\d{8}|[\d.]+[eE]|\d+\.\d*0\b|0\.0000|\d{40})|-0(?:[^.]|$))"
# Only a number's token ends in a digit.
_TOKEN = rf'(?:{TEXT}|[^-"\d])+|{NUMBER}|(?s:.)'


def marked(json: str, spelling: Callable[[str], str] = lambda number: number) -> str:
    """SQL for `json` made safe to parse. `spelling` gives SQL for what such a number is to come back as."""
    token = f"""if(token[-1] BETWEEN '0' AND '9', concat('{MARK}', {spelling("token")}, '"'), token)"""
    tokens = f"list_transform(regexp_extract_all(json, {literal(_TOKEN)}), lambda token: {token})"
    safe = f"CASE WHEN regexp_matches(json, {literal(_REWRITTEN)}) THEN array_to_string({tokens}, '') ELSE json END"
    return let("json", f"({json})::VARCHAR", safe)


def unmarked(part: str) -> str:
    """SQL for a part of marked JSON, as VARCHAR with its numbers back. JSON's null is null."""
    return rf"""nullif(regexp_replace(({part})::VARCHAR, '{MARK}([^"]+)"', '\1', 'g'), 'null')"""


def pointer(member: str) -> str:
    """SQL for the path to a member, whatever characters its name has."""
    return literal("/" + member.replace("~", "~0").replace("/", "~1"))
