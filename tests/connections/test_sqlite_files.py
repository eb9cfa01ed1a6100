import errno
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from deltadesk.core.connections.sqlite_files import file_system_of, may_write
from support.logs import LogBench, numbered

LINUX = """/dev/sda1 on / type ext4 (rw,relatime)
//files/team on /mnt/team drive type cifs (rw,vers=3.0)
tmpfs on /mnt/team drive/scratch type tmpfs (rw)
"""
MACOS = """/dev/disk3s1 on / (apfs, local, journaled)
//ann@files/team on /Volumes/team (smbfs, nodev, nosuid, mounted by ann)
"""


@pytest.mark.parametrize(
    ("mounts", "path", "system"),
    [
        (LINUX, "/mnt/team drive/desk/store.db", "cifs"),
        (LINUX, "/mnt/team drive/scratch/store.db", "tmpfs"),
        (LINUX, "/mnt/team drive 2/store.db", "ext4"),
        (MACOS, "/Volumes/team/store.db", "smbfs"),
        (MACOS, "/Users/ann/store.db", "apfs"),
        ("", "/store.db", ""),
    ],
    ids=range(6),
)
def test_a_file_is_on_its_nearest_mount(mounts, path, system):
    assert file_system_of(Path(path), mounts) == system


def test_a_log_that_moves_to_a_network_drive_leaves_wal_mode(tmp_path, monkeypatch):
    bench, modes = LogBench(tmp_path), []
    for remote in (False, True):
        monkeypatch.setattr("deltadesk.core.logs.database.is_on_network_drive", lambda path, remote=remote: remote)
        bench.write(numbered(0, 1))
        with closing(sqlite3.connect(tmp_path / "logs.db")) as database:
            modes += database.execute("PRAGMA journal_mode").fetchone()
    assert modes == ["wal", "delete"]


@pytest.mark.parametrize(("code", "may"), [(errno.EACCES, False), (errno.EROFS, False), (errno.ENOSPC, True)])
def test_a_folder_is_read_only_if_it_refuses_a_file_whatever_its_mode_says(tmp_path, monkeypatch, code, may):
    def refuse(path):
        raise OSError(code, os.strerror(code))

    assert may_write(tmp_path / "new" / "store.db")
    assert list(tmp_path.iterdir()) == []
    monkeypatch.setattr(Path, "touch", refuse)
    assert may_write(tmp_path / "new" / "store.db") == may
