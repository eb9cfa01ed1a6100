"""Saving settings without losing the user's comments, or someone else's edit."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deltadesk.core.config.layout import render
from deltadesk.core.config.reading import parse, read_text
from deltadesk.core.errors import ChangedOnDisk
from deltadesk.core.files import replacing


@dataclass(frozen=True)
class Document:
    """A settings file as it was when opened. `text` is None if it did not exist."""

    values: dict[str, Any]
    text: str | None = None


def open_document(path: Path) -> Document:
    text = _text_on_disk(path)
    return Document(parse(text or "", path.name), text)


def save_document(path: Path, values: Mapping[str, Any], opened: Document) -> Document:
    if _text_on_disk(path) != opened.text:
        what = "already exists" if opened.text is None else "was changed by someone else after you opened it"
        raise ChangedOnDisk(f"{path.name} {what}.", "Your changes were not saved.")
    text = render(values, opened.text or "")
    with replacing(path) as draft:
        draft.write_bytes(text.encode())
    return Document(parse(text, path.name), text)


def _text_on_disk(path: Path) -> str | None:
    return read_text(path) if path.exists() else None
