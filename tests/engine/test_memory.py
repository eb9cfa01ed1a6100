import duckdb
import pytest

from deltadesk.core.engine import engine as engines

# A list cannot spill.
ONE_LONG_LIST = "SELECT len(list(range)) FROM range(4_000_000)"
LONG_TEXTS_LATE = """
    SELECT {first}, strlen(to_json(repeat('x', if(range BETWEEN 300000 AND 301000, 5000, 1)) || range))
    FROM range(320000)"""


@pytest.fixture
def small_engine(request, monkeypatch):
    monkeypatch.setattr(engines, "MEMORY_MB", getattr(request, "param", 8))
    with engines.Engine() as engine:
        yield engine


def test_a_statement_that_needs_more_memory_gets_it_and_counts_once(small_engine):
    table = small_engine.table("SELECT 0::BIGINT AS n")
    small_engine.execute(f"INSERT INTO {table} {ONE_LONG_LIST}")
    assert small_engine.rows(f"FROM {table}") == [(0,), (4_000_000,)]


def test_a_streamed_statement_that_needs_more_memory_gets_it(small_engine):
    assert list(small_engine.batches(ONE_LONG_LIST)) == [[(4_000_000,)]]


@pytest.mark.parametrize("small_engine", [24], indirect=True)
def test_a_stream_goes_on_where_it_was(small_engine):
    batches = small_engine.batches(LONG_TEXTS_LATE.format(first="range"), 7000)
    assert [number for batch in batches for number, _ in batch] == list(range(320_000))


@pytest.mark.parametrize("small_engine", [24], indirect=True)
def test_a_stream_that_would_come_back_different_fails(small_engine):
    with pytest.raises(MemoryError):
        list(small_engine.batches(LONG_TEXTS_LATE.format(first="random()")))


def test_the_memory_has_a_ceiling(small_engine, monkeypatch):
    monkeypatch.setattr(engines, "MOST_MEMORY_MB", 16)
    with pytest.raises(duckdb.OutOfMemoryException):
        small_engine.value(ONE_LONG_LIST)
