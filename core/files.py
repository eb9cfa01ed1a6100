"""Where a workspace keeps its state, and writing a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from deltadesk.core.errors import DeltaDeskError

STATE_FOLDER = ".deltadesk"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft beside `path`, which takes its place only if the block succeeds."""
    path = path.expanduser().resolve()  # A link keeps pointing at the file.
    if path.exists() and not path.is_file():
        raise DeltaDeskError(f"{path} is not a file, so it cannot be written.", remedy="Choose another name.")
    draft = path.with_name(f".{os.urandom(6).hex()}.part")
    try:
        if path.exists() and not os.access(path, os.W_OK):  # A draft with its mode could not even be removed.
            raise PermissionError("it is read-only")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.touch()
            if path.exists():
                shutil.copymode(path, draft)
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise DeltaDeskError(
            f"{path} could not be written: {error.strerror or error}.",
            "The file was not changed.",
            "Check that you may write to its folder and that no other program has it open.",
        ) from error
