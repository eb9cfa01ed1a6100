"""Masking secrets typed into a pipeline. Other wrong settings may be saved, but these may not reach a file."""

import re
from typing import Any

from deltadesk.core.config.layout import STRING_OR_COMMENT
from deltadesk.core.config.service_connections import SECRET_NAME

MASK = "•••"

# An address may be half typed, so it is not parsed. Each pattern's first group is what comes before the secret.
_IN_ADDRESSES = (
    # A password, which is told from a port by not being a number, or by the @ after it.
    re.compile(
        r"""(://[^\s/:@"'\[]*:) (?!\$\{ | ['\s] | \d+\b(?![^\s/?#]*@)) (?:.+?(?=@(?!\S*@)) | [^\s"'/\\][^\s"']*)""",
        re.VERBOSE,
    ),
    re.compile(r"""(https?://)[^\s/?#:"']+(?=@)""", re.IGNORECASE),  # a token in the place of a user
    re.compile(rf"""([?&](?:{SECRET_NAME.pattern})=)[^&#\s"']+""", re.IGNORECASE),
)
_NAMED_VALUE = re.compile(
    rf"""
    # These tables name a record's fields, and a field may well be called "password".
    (?P<fields> ^\[[\w.]*\.(?:fields|rename|renamed|types)\].*(?:\n(?!\[).*)*
        | \b(?:fields|rename|renamed|types)\s*=\s*\{{.* )
    | (?P<name> (?<![\w?&-]) (?:{SECRET_NAME.pattern}|token|passwd|pwd|private_key)["']? (?:[ \t]*[=:]|[ \t](?=["'])) )
      (?:\s*(?=["'])|[ \t]*)
      (?: "{{3}}[\s\S]*?"{{3}} | '{{3}}[\s\S]*?'{{3}} | (?:"[^"\n]*"|'[^'\n]*')(?=[ \t]*[,}}#]) | \S[^\r\n]* )
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_TABLES_OF_VALUES = ("headers", "query", "parameters")


def masked_values(value: Any, table: str = "", name: str = "") -> Any:
    """For settings in which every name is known. `value` is the setting `name` of `table`."""
    if isinstance(value, dict):
        return {inner: masked_values(entry, name, inner) for inner, entry in value.items()}
    if isinstance(value, list):
        return [masked_values(entry, table, name) for entry in value]
    if table in _TABLES_OF_VALUES and SECRET_NAME.fullmatch(name.strip()) and value != "":
        return MASK
    if not isinstance(value, str):
        return value
    return masked_text(value) if name == "connection" else _masked_addresses(value)


def masked_comments(text: str) -> str:
    return STRING_OR_COMMENT.sub(lambda found: masked_text(found[0]) if found[0][0] == "#" else found[0], text)


def masked_text(text: str) -> str:
    """For text that cannot be read as settings, where any value after the name of a secret counts as one."""
    return _NAMED_VALUE.sub(lambda found: found["fields"] or f'{found["name"]} "{MASK}"', _masked_addresses(text))


def _masked_addresses(text: str) -> str:
    for pattern in _IN_ADDRESSES:
        text = pattern.sub(rf"\1{MASK}", text)
    return text
