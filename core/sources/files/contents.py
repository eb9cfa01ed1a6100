"""What a file holds, by its first bytes. Exports are often misnamed: many an .xls is text or a web page."""

import re
from typing import Literal

from deltadesk.core.sources.files.fixed_width.columns import is_lined_up
from deltadesk.core.sources.files.readable import ReadableFile, encoding_of
from deltadesk.core.sources.files.unpacking import ZIP

Content = Literal["workbook", "xml_spreadsheet", "html", "xml", "parquet", "fixed_width", "text"]

OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_SIGNATURES: dict[bytes, Content] = {ZIP: "workbook", OLD_WORKBOOK: "workbook", b"PAR1": "parquet"}
_HEAD_BYTES = 64 * 1024
_PROLOG = r"(?:[\s\ufeff]|<\?.*?\?>|<!--.*?-->)*+"
_HTML_TAGS = "html|head|body|meta|style|link|title|div|span|font|center|form|script|br|p|b|h[1-6]"
_ANY_MARKUP = r"(?i)[\s\ufeff]*<|MIME"  # It spares plain text the compiling of the patterns below.
_MARKUP: dict[Content, str] = {
    "xml_spreadsheet": rf"{_PROLOG}<(?:\w+:)?Workbook\b[^>]*office:spreadsheet",
    "html": rf"{_PROLOG}<(?:!doctype\s+html|{_HTML_TAGS})[\s/>]|{_PROLOG}<table\b.*<t[dh][\s>]|MIME-Version:",
    # A column may be called <id>, so it takes a tag that closes, and no separator after the first.
    "xml": rf"[\s\ufeff]*<\?xml|{_PROLOG}<[!\w](?![^<>]*>[,;|]).*(?:</|/>)",
}


def content_of(file: ReadableFile, encoding: str | None = None) -> Content:
    head = file.first_bytes(_HEAD_BYTES)
    if content := _SIGNATURES.get(head[:4]):
        return content
    text = head.decode(encoding_of(file, encoding), errors="replace")
    for content, pattern in _MARKUP.items() if re.match(_ANY_MARKUP, text) else ():
        if re.match(pattern, text, re.IGNORECASE | re.DOTALL):
            return content
    lines = text.splitlines()
    return "fixed_width" if is_lined_up(lines[:-1] if len(head) == _HEAD_BYTES else lines) else "text"
