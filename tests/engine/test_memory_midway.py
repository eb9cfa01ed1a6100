"""Memory that runs out after the work has begun."""

import duckdb
import pytest

from deltadesk.core.engine import engine as engines
from deltadesk.core.sources import json_bulk
from support.reading import read

LONG_TEXTS_LATE = """
    SELECT {first}, strlen(to_json(repeat('x', if(range BETWEEN 300000 AND 301000, 5000, 1)) || range))
    FROM range(320000)"""


@pytest.fixture
def small_engine(monkeypatch):
    monkeypatch.setattr(engines, "MEMORY_MB", 24)
    with engines.Engine() as engine:
        yield engine


def test_a_stream_goes_on_where_it_was(small_engine):
    batches = small_engine.batches(LONG_TEXTS_LATE.format(first="range"), 7000)
    assert [number for batch in batches for number, _ in batch] == list(range(320_000))


def test_a_stream_that_would_come_back_different_fails(small_engine):
    with pytest.raises(MemoryError):
        list(small_engine.batches(LONG_TEXTS_LATE.format(first="random()")))


@pytest.mark.parametrize("foreseen", [True, False])
def test_json_records_too_long_for_the_engine_are_read_one_by_one(ws, monkeypatch, foreseen):
    def out_of_memory(*_):
        assert not foreseen
        raise duckdb.OutOfMemoryException

    monkeypatch.setattr(json_bulk, "member_cells", out_of_memory)
    if foreseen:
        monkeypatch.setattr(json_bulk, "_MOST_BYTES_AT_ONCE", 10)
    ws.write("data.json", '[{"id": 1}, {"id": 2}]')
    assert read(ws, kind="json", path="data.json").records == [{"id": 1}, {"id": 2}]
