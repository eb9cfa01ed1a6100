import socket

import pytest
import sqlalchemy as sa

from deltadesk.core.config.connections import DatabaseConnection
from deltadesk.core.connections.registry import Connections
from deltadesk.core.connections.system_keyring import KeyringLocked
from deltadesk.core.connections.trial import try_connection
from deltadesk.core.errors import DeltaDeskError
from support.logs import connections_to


@pytest.fixture
def nobody_listens():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


def failure(connections):
    with pytest.raises(DeltaDeskError) as raised:
        try_connection(connections, "erp", "database")
    return str(raised.value)


def test_a_relative_sqlite_path_is_in_the_workspace_and_test_does_not_create_it(tmp_path):
    folder = tmp_path / "50% off #1"
    folder.mkdir()
    connections = connections_to("sqlite:///erp.db", folder)
    assert "does not exist yet" in try_connection(connections, "erp", "database")
    assert list(folder.iterdir()) == []
    with connections.engine("erp", poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql("CREATE TABLE t (a)")
    assert [path.name for path in folder.iterdir()] == ["erp.db"]
    assert try_connection(connections, "erp", "database").endswith("which has 1 table.")
    only_reading = connections_to("sqlite:///file:erp.db?mode=ro&uri=true", folder)
    assert try_connection(only_reading, "erp", "database").endswith("which has 1 table.")
    with only_reading.engine("erp", poolclass=sa.NullPool).connect() as connection, pytest.raises(match="readonly"):
        connection.exec_driver_sql("DROP TABLE t")


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("sqlite:///missing/erp.db", "check that the folder exists"),
        ("sqlite:///notes.txt", "is not a SQLite database"),
        ("sqlite://", "names no file"),
        ("sqlite://erp.db", "names no file"),
        ("sqlite://data/erp.db", "cannot be used"),
        ("db9://ann@{server}/erp", 'driver for "db9"'),
        ("postgresql+pg8000://ann@{server}/erp", "which is not installed"),
    ],
)
def test_a_wrong_address_is_explained(tmp_path, nobody_listens, url, words):
    (tmp_path / "notes.txt").write_text("Not a database. " * 20)
    assert words in failure(connections_to(url.format(server=nobody_listens), tmp_path))


@pytest.mark.parametrize("scheme", ["postgresql", "postgres", "mysql", "mariadb"])
def test_a_server_that_is_down_is_explained(tmp_path, nobody_listens, scheme):
    url = f"{scheme}://ann@{nobody_listens}/erp"
    assert "the server is down or cannot be reached" in failure(connections_to(url, tmp_path))


def test_a_plain_address_connects_with_the_secret(tmp_path, server_database):
    url = server_database.url.replace("+psycopg", "").replace("+pymysql", "")
    connections = connections_to(url, tmp_path, server_database.password)
    assert try_connection(connections, "erp", "database").startswith(
        ("Connected to PostgreSQL", "Connected to MariaDB")
    )
    assert connections.engine("erp").url.password is None


def test_a_password_may_hold_any_character(tmp_path, server_database):
    password, user = "p@ss/wörd 東京 %41#", f"u_{server_database.name}"
    if server_database.url.startswith("mysql"):
        grant = f"GRANT ALL ON {server_database.name}.* TO {user} IDENTIFIED BY '{password}'"
    else:
        grant = f"CREATE USER {user} PASSWORD '{password}'"
    server_database.server.administer(grant)
    connections = connections_to(server_database.url.replace("steward", user), tmp_path, password)
    assert try_connection(connections, "erp", "database").startswith("Connected")


def test_a_refused_login_says_why_there_was_no_password(tmp_path, server_database):
    class Locked:
        def get(self, name, account):
            raise KeyringLocked("The system keyring is locked.")

    wrong = failure(connections_to(server_database.url, tmp_path, "plum-kettle"))
    assert "refused the user name or the password" in wrong
    assert "plum-kettle" not in wrong
    assert "No password is saved" not in wrong
    assert "DELTADESK_SECRET_ERP" in failure(connections_to(server_database.url, tmp_path))
    locked = Connections(tmp_path, {"erp": DatabaseConnection(url=server_database.url)}, Locked())
    assert failure(locked).endswith("The system keyring is locked.")


def test_an_unknown_option_is_explained(tmp_path, server_database):
    connections = connections_to(f"{server_database.url}?colour=blue", tmp_path, server_database.password)
    assert "colour" in failure(connections)


def test_a_secret_is_scrubbed_however_it_was_quoted(tmp_path):
    connections = connections_to("postgresql://ann@db/erp", tmp_path, 'a "b"/é')
    connections.secret("erp")
    text = 'a "b"/é, a%20%22b%22%2F%C3%A9, a+%22b%22%2F%C3%A9, a \\"b\\"/\\u00e9'
    assert connections.scrub(text) == ", ".join(["[secret]"] * 4)


def test_an_idle_connection_that_the_server_dropped_is_replaced(tmp_path, postgres):
    database = postgres.database()
    engine = connections_to(database.url, tmp_path, database.password).engine("erp")
    with engine.connect() as connection:
        dropped = connection.scalar(sa.select(sa.func.pg_backend_pid()))
    postgres.administer(f"SELECT pg_terminate_backend({dropped}, 5000)")
    with engine.connect() as connection:
        assert connection.scalar(sa.select(sa.func.pg_backend_pid())) != dropped
    engine.dispose()
