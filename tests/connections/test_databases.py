import socket

import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from deltadesk.core.config.connections import DatabaseConnection
from deltadesk.core.config.database_address import DatabaseAddress
from deltadesk.core.config.workspace import load_workspace_settings
from deltadesk.core.connections.registry import Connections
from deltadesk.core.connections.system_keyring import KeyringLocked
from deltadesk.core.connections.trial import try_connection
from deltadesk.core.errors import DeltaDeskError, SettingError
from support.logs import connections_to


def refusal(tmp_path, text):
    (tmp_path / "workspace.toml").write_text(text)
    with pytest.raises(SettingError) as raised:
        load_workspace_settings(tmp_path)
    return str(raised.value)


def failure(connections):
    with pytest.raises(DeltaDeskError) as raised:
        try_connection(connections, "erp", "database")
    return str(raised.value)


@pytest.mark.parametrize(
    "setting",
    [
        'url = "postgresql://u:plum-kettle@db/erp"',
        'url = "postgresql://:plum-kettle@db/erp"',
        'url = "mysql://u:a/b?#@plum-kettle@db/erp"',
        'url = "postgresql://u@db/erp?sslmode=require&password=plum-kettle"',
        'url = "postgresql://u@db/erp?pass%77ord=plum-kettle"',
        'url = "postgresql://u@db/erp?sslpassword=plum-kettle"',
        'url = "mysql://u@db/erp?passwd=plum-kettle"',
        'url = "mssql+pyodbc:///?odbc_connect=UID%3Du%3BPWD%3Dplum-kettle"',
        'url = "sqlite+pysqlcipher://:plum-kettle@/file.db"',
        'url = "postgresql://u:plum-kettle/erp"',
        'url = "host=db password=plum-kettle"',
        'url = "postgresql://u@db/erp"\npassword = "plum-kettle"',
    ],
)
def test_a_password_in_the_file_is_refused_and_not_repeated(tmp_path, setting):
    message = refusal(tmp_path, f'[connections.erp]\nkind = "database"\n{setting}\n')
    assert message.startswith("workspace.toml, connections.erp.")
    assert "plum-kettle" not in message


@pytest.mark.parametrize(
    "url", ["sqlite:///C:/a@b/x.db", "postgresql://ann@example.org@[::1]:5433/erp", "postgresql:///erp?passfile=/a/b"]
)
def test_addresses_without_a_password_are_accepted(url):
    assert DatabaseConnection(url=f" {url} ").url == url


@given(
    st.text(), st.sampled_from(["db", "::1", ""]), st.sampled_from(["", "5433"]), st.text("aé/@:%?#+ 5").map(str.strip)
)
def test_an_address_is_cut_as_sqlalchemy_cuts_it(user, host, port, database):
    address = DatabaseAddress("postgresql", user, host, port, database, "sslmode=require")
    url = sa.make_url(str(address))
    assert DatabaseAddress.parse(str(address)) == address
    assert [str(part or "") for part in (url.username, url.host, url.port, url.database)] == [
        user,
        host,
        port,
        database,
    ]


def test_names_that_would_share_an_environment_variable_are_refused(tmp_path):
    tables = [f'[connections.{name}]\nkind = "database"\nurl = "sqlite:///a.db"\n' for name in ("erp-1", "ERP_1")]
    assert "DELTADESK_SECRET_ERP_1" in refusal(tmp_path, "".join(tables))


def test_an_unknown_log_connection_gets_the_nearest_name(tmp_path):
    text = '[connections.erp]\nkind = "database"\nurl = "sqlite:///a.db"\n[logs]\nconnection = "epr"\n'
    assert refusal(tmp_path, text).endswith('no database connection called "epr". Did you mean "erp"?')


def test_an_account_changes_with_whatever_redirects_a_password():
    def account(url):
        return DatabaseConnection(url=url).account

    same = ["postgresql://ann@db/erp", "postgres://ann@DB:5432/crm", "postgresql+psycopg://ann@db/x?connect_timeout=3"]
    others = [
        "postgresql://bob@db/erp",
        "postgresql://ann@db2/erp",
        "postgresql://ann@db:5433/erp",
        "postgresql://ann@db/erp?host=db2",
        "postgresql://ann@db/erp?sslmode=disable",
        "postgresql://ann@db?application_name=x@db2/erp",
        "mysql://ann@db/erp",
    ]
    assert {account(url) for url in same} == {"postgresql://ann@db"}
    assert len({account(url) for url in same + others}) == 1 + len(others)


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
        ("db9://ann@127.0.0.1/erp", 'driver for "db9"'),
        ("postgresql+pg8000://ann@127.0.0.1/erp", "which is not installed"),
    ],
)
def test_a_wrong_address_is_explained(tmp_path, url, words):
    (tmp_path / "notes.txt").write_text("Not a database. " * 20)
    assert words in failure(connections_to(url, tmp_path))


@pytest.mark.parametrize("scheme", ["postgresql", "postgres", "mysql", "mariadb"])
def test_a_server_that_is_down_is_explained(tmp_path, scheme):
    with socket.socket() as nobody_listens:
        nobody_listens.bind(("127.0.0.1", 0))
        url = f"{scheme}://ann@127.0.0.1:{nobody_listens.getsockname()[1]}/erp"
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
