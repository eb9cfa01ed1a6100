"""No such server is at hand. The real dialects write to a recorder, and the real drivers meet stand-ins on loopback."""

import os
import re
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from datetime import datetime
from decimal import Decimal
from unittest.mock import MagicMock
from uuid import UUID

import mssql_python
import oracledb
import pytest
import sqlalchemy as sa
import trustme
from sqlalchemy.dialects import mssql, oracle

from deltadesk.core.cache.objects import Field
from deltadesk.core.config.connections import DatabaseConnection
from deltadesk.core.connections import database_tls
from deltadesk.core.connections.registry import Connections
from deltadesk.core.connections.trial import try_connection
from deltadesk.core.connections.waiting import Unwatched
from deltadesk.core.engine.engine import Engine
from deltadesk.core.errors import DeltaDeskError
from deltadesk.core.outputs.tables.driver_thread import DriverThread
from deltadesk.core.outputs.tables.general import GeneralTarget
from deltadesk.core.outputs.tables.target import Batch, Refused
from deltadesk.core.sources.database.general import OracleSession, SqlServerSession
from deltadesk.core.sources.database.selection import bound_query
from support.certificates import authority

SECRET = "plum-kettle"
ADDRESSES = {"mssql": "mssql+mssqlpython://", "oracle": "oracle+oracledb://"}
KINDS = ("text", "number", "boolean", "date", "time", "timestamp", "zoned")


class Recorder:
    """A driver's connection and cursor. It keeps no row."""

    rowcount, description, arraysize = 1, None, 1

    def __init__(self):
        self.sent = []

    def __getattr__(self, name):
        return MagicMock()

    def cursor(self):
        return self

    def execute(self, statement, values=()):
        self.sent.append((" ".join(statement.split()), values))
        labels = re.findall(r" AS ([vn]\d*)\b", statement) if statement.startswith("SELECT") else ()
        self.description = [(label, *[None] * 6) for label in labels] or None

    executemany = execute

    def fetchall(self):
        return []


def recording(product):
    recorder = Recorder()
    engine = sa.create_engine(ADDRESSES[product], creator=lambda: recorder, _initialize=False)
    engine.dialect.server_version_info, engine.dialect.default_isolation_level = (19,), None
    engine.dialect.deprecate_large_types, engine.dialect._supports_nvarchar_max = True, True
    return engine.connect(), recorder


@pytest.fixture
def target_on(monkeypatch):
    def target_on(product, **columns):
        found = [{"name": name, "type": type_, "nullable": True} for name, type_ in columns.items()]
        for column in found:
            column |= {"identity": {"start": 1}} if column["name"] == "number" else {}
        monkeypatch.setattr(sa.Inspector, "get_columns", lambda *_: found)
        for question in ("get_table_names", "get_view_names"):
            monkeypatch.setattr(sa.Inspector, question, lambda *_: [])
        connection, recorder = recording(product)
        target = GeneralTarget(thread, connection, "Sales.Order]s" if product == "mssql" else "sales.orders")
        recorder.sent.clear()
        return target, target.columns(), recorder.sent

    thread = DriverThread(Unwatched(), 60)
    yield target_on
    thread.end(lambda: None)


def put(target, columns, rows, parts=1):
    stage = target.stage(columns[:parts], columns[parts:], frozenset())
    with pytest.raises(Refused, match="did not keep the row"):
        target.put(Batch(stage, None, given=[(number, *row) for number, row in enumerate(rows)]))


@pytest.mark.parametrize(
    ("product", "expected"),
    [
        (
            "mssql",
            "[Sales].[Order]]s] (id NVARCHAR(450) COLLATE Latin1_General_100_BIN2 NOT NULL, c0 NVARCHAR(max), "
            "c1 DECIMAL(38, 18), c2 BIT, c3 DATE, c4 TIME(6), c5 DATETIME2(6), c6 DATETIMEOFFSET(6)",
        ),
        (
            "oracle",
            "sales.orders (id VARCHAR2(1000 CHAR) NOT NULL, c0 VARCHAR2(4000 CHAR), c1 NUMBER, c2 BOOLEAN, c3 DATE, "
            "c4 VARCHAR2(30 CHAR), c5 TIMESTAMP, c6 VARCHAR2(4000 CHAR)",
        ),
    ],
)
def test_a_new_table_has_types_that_hold_any_text_and_every_microsecond(target_on, product, expected):
    target, _, sent = target_on(product)
    target.create({"id": Field("id", "text")}, {f"c{n}": Field("c", kind) for n, kind in enumerate(KINDS)})
    assert [statement for statement, _ in sent] == [f"CREATE TABLE {expected}, PRIMARY KEY (id))"]


def test_sql_server_gets_exact_values_and_may_be_given_its_identity(target_on):
    types = {"number": mssql.INTEGER(), "guid": mssql.UNIQUEIDENTIFIER(), "price": mssql.MONEY()}
    target, columns, sent = target_on("mssql", **types, seen=mssql.DATETIME2(precision=7))
    guid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    put(target, columns, [("7", guid, "0.1", "0001-01-01 00:00:00.000001")])
    on, (insert, values), off = sent[1:4]
    assert (on[0], off[0]) == tuple(f"SET IDENTITY_INSERT [Sales].[Order]]s] {word}" for word in ("ON", "OFF"))
    assert insert.startswith("INSERT INTO [Sales].[Order]]s] (number, guid, price, seen) VALUES")
    assert list(values.values()) == [7, UUID(guid), Decimal("0.1"), datetime(1, 1, 1, microsecond=1)]
    assert not target.advice


@pytest.mark.parametrize(
    ("type_", "number"),
    [
        (oracle.NUMBER(), "9007199254740993"),
        (oracle.NUMBER(), "0.12345678901234567890123"),
        (oracle.NUMBER(20, -2), "900719925474099300"),
        (oracle.REAL(), "0.1"),
        (oracle.DOUBLE_PRECISION(), "0.12345678901234567890123"),
        (oracle.FLOAT(binary_precision=100), "0.12345678901234567890123"),
    ],
)
def test_oracles_decimal_numbers_never_pass_through_a_float(target_on, type_, number):
    target, columns, sent = target_on("oracle", id=type_, v=type_)
    put(target, columns, [(number, number)])
    given = [value for _, values in sent for value in values.values()]
    assert {(type(value), value) for value in given} == {(Decimal, Decimal(number))}
    cursor = MagicMock(description=[("V0",), ("V1",)])
    target._connection.connection.outputtypehandler(cursor, "V0", oracledb.DB_TYPE_NUMBER, 0, 126, -127)
    assert cursor.var.call_args.args[0] is Decimal


@pytest.mark.parametrize("number", ["1" + "0" * 19, "-1" + "0" * 19])
def test_sql_servers_driver_is_given_a_long_whole_number_in_a_form_that_it_takes(target_on, number):
    target, columns, sent = target_on("mssql", id=mssql.DECIMAL(38, 0))
    put(target, columns, [(number,)])
    [value] = sent[1][1].values()
    assert value == int(number) and bind_as_sql_servers_driver([value]) == [mssql_python.SQL_NUMERIC]


def test_a_number_that_sql_servers_driver_cannot_send_is_one_records_fault(target_on, monkeypatch):
    target, columns, _ = target_on("mssql", id=mssql.DECIMAL(38, 18))
    monkeypatch.setattr(Recorder, "execute", lambda self, _, values: bind_as_sql_servers_driver(list(values.values())))
    stage = target.stage(columns, [], frozenset())
    with pytest.raises(Refused, match="too high"):
        target.put(Batch(stage, None, given=[(0, "9" * 39)]))


def bind_as_sql_servers_driver(values):
    """The driver's own choice of each value's SQL type."""
    cursor = MagicMock(spec=mssql_python.Cursor)
    return [mssql_python.Cursor._map_sql_type(cursor, value, list(values), n)[0] for n, value in enumerate(values)]


@pytest.mark.parametrize(("product", "most"), [("mssql", 2_099), ("oracle", 1_000)])
@pytest.mark.parametrize("parts", [1, 3])
def test_no_statement_passes_the_limit_on_parameters_or_on_a_list(target_on, product, most, parts):
    target, columns, sent = target_on(product, **{f"c{n}": sa.NVARCHAR(9) for n in range(5)})
    put(target, columns, [[str(n)] * 5 for n in range(1_100)], parts)
    sizes = [len(values) for _, values in sent if isinstance(values, dict)]
    assert 200 < max(sizes) <= most


@pytest.mark.parametrize(
    ("product", "type_", "fits", "altered"),
    [
        ("oracle", oracle.VARCHAR2(3), "a ", ""),
        ("oracle", oracle.NUMBER(5, 2), "1.25", "1.255"),
        ("oracle", oracle.NUMBER(5, -2), "1200", "1250"),
        ("oracle", oracle.NUMBER(), "0.12345678901234567890123", "x"),
        ("oracle", oracle.DATE(), "2024-01-31T10:00:00", "2024-01-31T10:00:00Z"),
        ("oracle", oracle.DATE(), "2024-01-31T10:00:00", "2024-01-31T10:00:00.5"),
        ("mssql", mssql.MONEY(), "0.1234", "0.12345"),
        ("mssql", mssql.NCHAR(3), "abc", "a "),
        ("mssql", mssql.DATETIME2(precision=3), "2024-01-31T10:00:00.123", "2024-01-31T10:00:00.1234"),
        ("mssql", mssql.DATETIMEOFFSET(), "2024-01-31T10:00:00Z", "2024-01-31T10:00:00"),
    ],
)
def test_what_a_column_would_alter_is_known_beforehand(target_on, product, type_, fits, altered):
    [column] = target_on(product, v=type_)[1]
    objects = " OR ".join(when for when, _ in column.objections("t", is_key=False))
    with Engine() as engine:
        found = engine.rows(f"SELECT coalesce({objects}, false) FROM (VALUES ('{fits}'), ('{altered}')) v(t)")
    assert found == [(False,), (True,)]


@pytest.mark.parametrize(
    ("product", "session", "sent"),
    [
        ("mssql", SqlServerSession, ("SELECT '5%' FROM t WHERE a = ?", ["x"])),
        ("oracle", OracleSession, ("SELECT '5%' FROM t WHERE a = :p1", {"p1": "x"})),
    ],
)
def test_a_querys_parameter_is_bound_in_the_drivers_way(product, session, sent):
    connection, recorder = recording(product)
    reading = session(connection)
    reading.begin()
    reading.start(*bound_query("SELECT '5%' FROM t WHERE a = $a;", {"a": "x"}, session))
    assert recorder.sent[-1] == sent
    assert (recorder.sent[0][0] == "SET TRANSACTION READ ONLY") == (product == "oracle")


@pytest.fixture
def attempt(tmp_path, monkeypatch):
    """Loopback stands for another computer."""
    monkeypatch.setattr(database_tls, "is_on_this_computer", lambda url: False)
    authority().cert_pem.write_to_path(tmp_path / "ours.pem")

    def attempt(url, **settings):
        secrets = MagicMock(get=lambda name, account: SECRET)
        connections = Connections(tmp_path, {"erp": DatabaseConnection(url=url, **settings)}, secrets)
        with pytest.raises(DeltaDeskError) as raised:
            try_connection(connections, "erp", "database")
        assert SECRET not in str(raised.value)
        return str(raised.value)

    return attempt


@contextmanager
def listening(greet=lambda client: None):
    """Its address, and a list of all that `greet` returned."""
    heard = []

    def serve():
        with suppress(OSError):
            while True:
                with server.accept()[0] as client, suppress(OSError):
                    heard.append(greet(client))

    with socket.create_server(("127.0.0.1", 0)) as server:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield f"ann@127.0.0.1:{server.getsockname()[1]}", heard
        with suppress(OSError):  # Linux ends the wait for a client on this, and Windows on closing.
            server.shutdown(socket.SHUT_RDWR)
    thread.join()


def test_a_sql_server_without_encryption_gets_no_sign_in_unless_that_is_allowed(attempt):
    def greet(client):
        client.recv(4096)
        # The answer to PRELOGIN: a version, and that encryption is not supported.
        client.sendall(bytes.fromhex("0401001a00000100 00000b0006 0100110001 ff 100003e80000 02"))
        return client.recv(4096)

    with listening(greet) as (server, heard):
        assert "offers no encryption" in attempt(f"mssql://{server}/erp")
        assert "turns encryption or its check off" in attempt(f"mssql://{server}/erp?TrustServerCertificate=yes")
        assert not any(heard)
        attempt(f"mssql://{server}/erp?Encrypt=no", allow_unencrypted=True)
    assert "ann".encode("utf-16-le") in heard[-1]


@pytest.mark.parametrize(
    ("signer", "name"), [("ours", "localhost"), ("other", "localhost"), ("ours", "db.example.org")]
)
def test_oracle_speaks_only_to_a_verified_server(attempt, signer, name):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (authority() if signer == "ours" else trustme.CA()).issue_cert(name).configure_cert(context)

    def greet(client):
        with context.wrap_socket(client, server_side=True) as secured:
            return secured.recv(4096)

    with listening(greet) as (server, heard):
        assert "turns encryption off" in attempt(f"oracle://{server}/sales?protocol=tcp")
        message = attempt(f"oracle://{server}/sales".replace("127.0.0.1", "localhost"), ca_file="ours.pem")
    is_right = (signer, name) == ("ours", "localhost")
    assert (any(heard), "certificate is not trusted" not in message) == (is_right, is_right), message


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("mssql+pyodbc://{}/erp?driver=./evil.so", 'the option "driver"'),
        ("mssql+pyodbc://{}/erp?odbc_connect=x", 'the option "odbc_connect"'),
        ("firebird://{}/erp?fb_client_library=evil.so", 'the option "fb_client_library"'),
        ("postgresql://{}/erp?plugin=evil", 'the option "plugin"'),
        ("oracle://{}/?service_name=a)(x", "may hold none of"),
        ("firebirdsql://{}/erp", "cannot make the driver"),
    ],
)
def test_an_address_loads_no_program_and_reaches_no_unverified_server(attempt, url, words):
    if url.startswith("firebirdsql"):
        pytest.importorskip("firebirdsql", reason="The packages do not hold this driver.")
    with listening() as (server, heard):
        assert words in attempt(url.format(server))
    assert heard == []


@pytest.mark.parametrize(
    ("scheme", "module", "extra"), [("mssql", "mssql_python", "sqlserver"), ("oracle", "oracledb", "oracle")]
)
def test_a_missing_driver_is_named_with_its_extra(attempt, monkeypatch, scheme, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with listening() as (server, _):
        assert f'pip install "deltadesk[{extra}]"' in attempt(f"{scheme}://{server}/erp")


def test_a_run_from_a_csv_file_loads_no_such_driver(ws):
    ws.write(
        "workspace.toml",
        "".join(f'[connections.{n}]\nkind = "database"\nurl = "{n}://a@localhost/b"\n' for n in ADDRESSES),
    )
    ws.write("data.csv", "id,v\n1,a\n")
    ws.pipeline()
    code = "import sys; from support.scratch import Scratch; Scratch(sys.argv[1]).run(); print(*sys.modules)"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    loaded = subprocess.check_output([sys.executable, "-c", code, ws.folder], env=environment, text=True).split()
    assert [name for name in loaded if re.search("^duckdb$|mssql|oracle|firebird", name)] == ["duckdb"]
