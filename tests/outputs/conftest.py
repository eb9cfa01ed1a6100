import pytest

from support.outputs import TargetDatabase


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def target(request, ws, monkeypatch):
    return TargetDatabase(ws, request.param, request, monkeypatch)
