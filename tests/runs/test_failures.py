from pathlib import Path

import duckdb
import pytest

from deltadesk.core.runs.failures import explained


def failure_of(statement):
    with duckdb.connect() as db, pytest.raises(duckdb.IOException) as raised:
        db.execute(statement)
    return explained(raised.value)


def test_a_file_error_within_the_engine_gives_its_own_cause(tmp_path):
    path = tmp_path / "gone" / "a.csv"
    missing = failure_of(f"COPY (SELECT 1) TO '{path}'")
    assert (missing.problem.partition(" could not")[0], missing.remedy) == (str(path), "Check its name and its folder.")
    assert failure_of(f"FROM read_csv('{path}')").problem == "A file could not be read or written."


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="This system has no device that is always full.")
def test_a_full_disk_is_told_from_too_little_memory():
    full = failure_of("COPY (FROM range(100000)) TO '/dev/full' (FORMAT csv, USE_TMP_FILE false)")
    assert (full.problem.partition(" ")[0], full.remedy) == ("/dev/full", "Free some space on its disk.")
    assert explained(duckdb.OutOfMemoryException("failed to allocate")).problem == "There was too little memory."
