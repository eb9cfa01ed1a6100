"""What the place of a SQLite file allows: it may be read-only, or on a network drive."""

import ctypes
import errno
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

_NETWORK_SYSTEMS = ("nfs", "cifs", "smb", "afpfs", "webdav", "davfs", "9p", "ceph", "fuse.sshfs", "fuse.glusterfs")
_DRIVE_REMOTE = 4


def may_write(path: Path) -> bool:
    """SQLite also makes files beside it. Only a trial tells: on Windows, `os.access` calls every folder writable."""
    trial = next(folder for folder in path.parents if folder.exists()) / f".{os.urandom(6).hex()}.part"
    try:
        trial.touch()
    except OSError as error:
        if isinstance(error, PermissionError) or error.errno == errno.EROFS:
            return False
    with suppress(OSError):
        trial.unlink()
    return not path.exists() or os.access(path, os.W_OK)


def read_only_uri(path: Path) -> str:
    # A reader of a WAL database must make side files, unless a writer has made them.
    return f"file:{quote(str(path))}?{'mode=ro' if Path(f'{path}-wal').exists() else 'immutable=1'}"


def is_on_network_drive(path: Path) -> bool:
    """False also where the system does not say."""
    path = path.resolve()
    if sys.platform == "win32":
        return path.drive.startswith("\\\\") or ctypes.windll.kernel32.GetDriveTypeW(path.anchor) == _DRIVE_REMOTE
    try:
        mounts = subprocess.run(["mount"], capture_output=True, text=True, timeout=5, errors="replace").stdout
    except (OSError, subprocess.TimeoutExpired):
        return False
    return file_system_of(path, mounts).startswith(_NETWORK_SYSTEMS)


def file_system_of(path: Path, mounts: str) -> str:
    """`mounts` has lines like `X on /folder type nfs (…)` on Linux, and `X on /folder (nfs, …)` on macOS."""
    found = [match.groups() for match in re.finditer(r"^.*? on (/.*?) (?:type |\()([\w.]+)", mounts, re.MULTILINE)]
    systems = {Path(folder): system for folder, system in found}
    return next((systems[folder] for folder in path.parents if folder in systems), "")
