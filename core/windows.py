"""The calls to Windows that Python's own library does not make. Import it on Windows only."""

import ctypes
import errno
import sys
from ctypes import wintypes
from pathlib import Path

assert sys.platform == "win32"

import _winapi  # noqa: E402
import msvcrt  # noqa: E402

_SHARE_READ_AND_DELETE = 0x1 | 0x4
_SHARING_VIOLATION = 32
_FILE_ERRORS = {errno.ENOENT: (2, 3), errno.EACCES: (5, _SHARING_VIOLATION), errno.ENOSPC: (39, 112)}
_EXTENDED_LIMITS, _LIMIT_PROCESS_MEMORY = 9, 0x100
_PROCESS_FLAGS_OFFSET, _LONG_PATHS = 3, 0x80
_ERROR_ICON = 0x10

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateFileW.restype = _kernel.CreateJobObjectW.restype = wintypes.HANDLE


def has_writer(path: Path) -> bool:
    """Windows will not open a file for one who shuts writers out while a writer has it. A file server tells too."""
    handle = _kernel.CreateFileW(
        str(path), wintypes.DWORD(_winapi.GENERIC_READ), _SHARE_READ_AND_DELETE, None, _winapi.OPEN_EXISTING, 0, None
    )
    if handle == wintypes.HANDLE(-1).value:
        return ctypes.get_last_error() == _SHARING_VIOLATION
    _winapi.CloseHandle(handle)
    return False


def file_error_texts() -> dict[str, int]:
    """Windows' own words, in the user's language, for what commonly befalls a file, each with its `errno`."""
    return {ctypes.FormatError(code).rstrip("."): number for number, codes in _FILE_ERRORS.items() for code in codes}


def has_lost_its_reader(descriptor: int) -> bool:
    """Python reports a write to such a pipe as an invalid argument. Windows' own call names the cause."""
    try:
        _winapi.WriteFile(msvcrt.get_osfhandle(descriptor), b"")
    except OSError as error:
        return isinstance(error, BrokenPipeError)
    return False


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION."""

    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("processes", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("classes", wintypes.DWORD * 2),
        ("counters", ctypes.c_uint64 * 6),
        ("process_memory", ctypes.c_size_t),
        ("other_memory", ctypes.c_size_t * 3),
    )


def limit_memory(most_bytes: int) -> None:
    """This process joins a job with that limit. Beyond it, Python raises `MemoryError`."""
    job = wintypes.HANDLE(_kernel.CreateJobObjectW(None, None))
    limits = _JobLimits(flags=_LIMIT_PROCESS_MEMORY, process_memory=most_bytes)
    if not (
        _kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))
        and _kernel.AssignProcessToJobObject(job, wintypes.HANDLE(_winapi.GetCurrentProcess()))
    ):
        raise ctypes.WinError(ctypes.get_last_error())


def allow_long_paths() -> None:
    """Lifts the limit of 260 characters for every library in this process.

    Windows sets this flag itself only after an administrator has switched long paths on, so Go's runtime sets it
    too. The documented prefix \\\\?\\ is no way out: DuckDB and SQLAlchemy give the question mark a meaning.
    """
    process_block = ctypes.WinDLL("ntdll").RtlGetCurrentPeb
    process_block.restype = ctypes.c_void_p
    ctypes.c_ubyte.from_address(process_block() + _PROCESS_FLAGS_OFFSET).value |= _LONG_PATHS


def set_taskbar_identity(name: str) -> None:
    """Without one, the taskbar takes the console for Python."""
    ctypes.WinDLL("shell32").SetCurrentProcessExplicitAppUserModelID(name)


def show_error(text: str) -> None:
    """In a box that needs no Qt."""
    ctypes.WinDLL("user32").MessageBoxW(None, text, "DeltaDesk", _ERROR_ICON)
