"""A table on each kind of database, for a pipeline's database output to write to."""

import pytest

from support.databases import ConnectedDatabase


def database_output(more="", table="t"):
    return f"[[outputs]]\nname = 'Target'\nkind = 'database'\nconnection = 'target'\ntable = '{table}'\n{more}\n"


class TargetDatabase(ConnectedDatabase):
    def __init__(self, ws, kind, request, monkeypatch):
        super().__init__(ws, kind, request, monkeypatch, "target")

    def rows(self, columns="id, v"):
        return sorted(self.sql(f"select {columns} from t"), key=str)


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def target(request, ws, monkeypatch):
    return TargetDatabase(ws, request.param, request, monkeypatch)


def only_on(*kinds):
    return pytest.mark.parametrize("target", kinds, indirect=True)
