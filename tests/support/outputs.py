"""A table on each kind of database, for a pipeline's database output to write to."""

import pytest

from support.databases import ConnectedDatabase

CHECKED = "create table t (id varchar(20) primary key, v varchar(50) check (v <> 'bad'))"


def database_output(more="", table="t"):
    return f"[[outputs]]\nname = 'Target'\nkind = 'database'\nconnection = 'target'\ntable = '{table}'\n{more}\n"


class TargetDatabase(ConnectedDatabase):
    def __init__(self, ws, kind="sqlite", request=None, monkeypatch=None):
        super().__init__(ws, kind, request, monkeypatch, "target")

    def rows(self, columns="id, v"):
        return sorted(self.sql(f"select {columns} from t"), key=str)


def only_on(*kinds):
    """For a test that takes the fixture `target`."""
    return pytest.mark.parametrize("target", kinds, indirect=True)
