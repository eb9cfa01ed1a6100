"""A secret is in nothing that leaves the workspace, whatever the server says about it."""

import base64
import io
import zipfile

import pytest

from support.documents import pdf_text
from support.web import Answer, WebServer

SECRET = "plum-kettle/9"
REPORTS = ("text", "html", "xlsx", "pdf")


def unpacked(content):
    """The bytes, and the text of a PDF or every member of an archive that they hold."""
    yield content
    if content.startswith(b"%PDF"):
        yield " ".join(pdf_text(content).split()).encode()
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for name in archive.namelist():
                yield from unpacked(archive.read(name))


def check_exports(ws, runs, told):
    """`told` are words that stand beside the place of the secret, which shows that the search can find them."""
    commands = {f"{runs[-1]}.{kind}": ("report", runs[-1], "--format", kind) for kind in REPORTS}
    commands |= {f"{run}.html": ("report", run, "--format", "html") for run in runs}
    commands |= {f"log.{kind}": ("logs", "export", "--format", kind) for kind in ("text", "csv", "jsonl", "xlsx")}
    for name, words in commands.items():
        ws.command(*words, "--output", ws.folder / name)
    ws.command("backup", ws.folder / "backup.zip")
    files = {path.name: b"".join(unpacked(path.read_bytes())) for path in ws.folder.rglob("*") if path.is_file()}
    telling = {name for name, content in files.items() if told.encode() in content}
    assert telling >= {"backup.zip", "log.xlsx", *(f"{runs[-1]}.{kind}" for kind in REPORTS)}
    spellings = [b"kettle", "kettle".encode("utf-16-le"), base64.b64encode(f"ann:{SECRET}".encode())]
    assert [name for name, content in files.items() if any(secret in content for secret in spellings)] == []


def test_a_refused_database_password_is_in_no_report_or_backup(ws, postgres, monkeypatch):
    ws.write("workspace.toml", postgres.database().toml("erp"))
    monkeypatch.setenv("DELTADESK_SECRET_ERP", SECRET)
    ws.pipeline(kind="database", path=None, source='connection = "erp"\ntable = "t"')
    check_exports(ws, [ws.run(status="failed").run], "refused the user name")


@pytest.mark.parametrize(
    "auth", ['auth = "basic"\nuser = "ann"', 'auth = "query"\nkey_name = "k"'], ids=["basic", "query"]
)
def test_a_secret_that_a_service_quotes_is_in_no_report_or_backup(ws, monkeypatch, auth):
    def answer(request):
        quoted = f"Unwelcome {request.headers['Authorization']} {request.target} {SECRET}"
        is_first = len(web.requests) == 1
        return Answer({"items": [{"id": 1}], "warning": quoted}) if is_first else Answer({"message": quoted}, 401)

    monkeypatch.setenv("DELTADESK_SECRET_API", SECRET)
    with WebServer(answer) as web:
        ws.write("workspace.toml", web.toml("api", auth))
        ws.pipeline(kind="http", path=None, source='connection = "api"\nrecords = "items"\naudit.log_warnings = true')
        runs = [ws.run().run, ws.run(status="failed").run]
    check_exports(ws, runs, "Unwelcome")
