"""How an error reads as the outcome of a run."""

import errno
import os
import re
import sys
from dataclasses import replace

from deltadesk.core.errors import Cancelled, DeltaDeskError, SettingError, file_error
from deltadesk.core.files import full_temporary_folder, names_scratch
from deltadesk.core.requests import ApplyRequest, Request
from deltadesk.core.results import RunResult, Status

NOTHING_WRITTEN = "Nothing was written."
_QUOTED_FILE = re.compile(r'file \\?"(.+?)\\?"')


def failed(result: RunResult, error: BaseException) -> RunResult:
    """`result` after an error that came before anything was written."""
    if isinstance(error, Cancelled):
        return replace(
            result, status=Status.CANCELLED, message=f"The run was cancelled. {NOTHING_WRITTEN}", synced=None
        )
    known = explained(error)
    status = Status.INVALID if isinstance(known, SettingError) else Status.FAILED
    message = str(DeltaDeskError(known.problem, known.effect or NOTHING_WRITTEN, known.remedy))
    return replace(result, status=status, message=message, setting=known.setting, synced=None)


def refused(request: Request, error: BaseException) -> RunResult:
    """The result of a request that ended before it had a run of its own."""
    number = request.run if isinstance(request, ApplyRequest) else None
    return failed(RunResult(number, getattr(request, "pipeline", ""), Status.FAILED), error)


def explained(error: BaseException) -> DeltaDeskError:
    if isinstance(error, DeltaDeskError):
        return error
    kind = type(error).__name__  # DuckDB is not imported for this.
    if kind == "IOException" and not (error := _system_error(str(error))).errno:
        return DeltaDeskError(
            "A file could not be read or written.",
            remedy="Check that its drive is connected and has room, and try again. The detail log says where.",
        )
    if _lacks_temporary_room(error) and (no_room := full_temporary_folder()):
        return no_room
    if isinstance(error, MemoryError) or kind == "OutOfMemoryException":
        return DeltaDeskError("There was too little memory.", remedy="Close other programs, or read fewer columns.")
    if isinstance(error, OSError):
        return file_error(error)
    # The text of an unforeseen error may quote a sensitive value, so only its type is passed on.
    return DeltaDeskError(
        f"DeltaDesk met an error that it does not know ({type(error).__name__}).",
        remedy="The detail log says where. Please report it.",
    )


def _lacks_temporary_room(error: BaseException) -> bool:
    """A write to an open file names none. Any file but a scratch file is written by code that words its own errors."""
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT) and (not error.filename or names_scratch(error.filename))
    return type(error).__name__ == "OutOfMemoryException" and "max_temp_directory_size" in str(error)


def _system_error(words: str) -> OSError:
    """What the system told DuckDB, if anything. The rest of DuckDB's text may quote a file's content."""
    reasons = {os.strerror(number): number for number in errno.errorcode}
    if sys.platform == "win32":
        from deltadesk.core.windows import file_error_texts

        reasons |= file_error_texts()
    reason = max((text for text in reasons if text in words), key=len, default=None)
    file = _QUOTED_FILE.search(words)
    return OSError(reasons[reason], reason, file and file[1]) if reason else OSError()
