import pytest

from deltadesk.core.config.editing import open_document, save_document
from deltadesk.core.config.layout import render
from deltadesk.core.config.reading import parse
from deltadesk.core.errors import ChangedOnDisk, SettingError
from support.scratch import table


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ({"cache": 'ingore = ["v"]'}, 'p.toml, cache.ingore: "ingore" is not a setting. Did you mean "ignore"?'),
        (
            {"source": "audit = { on_eror = 1 }"},
            'source.audit.on_eror: "on_eror" is not a setting. Did you mean "on_error"?',
        ),
        (
            {"source": 'audit = { on_error = "skip" }'},
            "source.audit.on_error: the value should be 'abort' or 'reject'.",
        ),
        ({"kind": "cvs"}, 'source: "cvs" is not a kind. Did you mean "csv"?'),
        ({"path": None}, "source.path: this setting is needed."),
        ({"cache": 'ignore = ["ID"]'}, 'cache.ignore: "ID" is part of the key'),
        ({"source": 'audit = { report_group = "X" }'}, 'source.audit.report_group: "X" is not in report_groups'),
        (
            {"rest": '[[transforms]]\nkind = "filter"\nkep = "true"'},
            'transforms[1].kep: "kep" is not a setting. Did you mean "keep"?',
        ),
        ({"top": "a = "}, "p.toml is not valid TOML"),
        ({"path": "${regoin}.csv", "top": '[parameters]\nregion = "eu"'}, 'Did you mean "region"?'),
    ],
)
def test_a_wrong_setting_is_named_with_its_place(ws, pipeline, message):
    ws.pipeline(**pipeline)
    assert message in ws.run(status="invalid").message


def test_an_unknown_pipeline_or_parameter_gets_the_nearest_name(ws):
    ws.pipeline("customers", top='[parameters]\nregion = "eu"')
    assert 'Did you mean "customers"?' in ws.run(name="costumers", status="invalid").message
    assert 'Did you mean "region"?' in ws.run(name="customers", parameters={"regoin": "x"}, status="invalid").message
    assert "cannot be the name" in ws.run(name="../customers", status="invalid").message


def test_an_object_has_one_writer(ws):
    ws.pipeline()
    ws.write("pipelines/copy.toml", (ws.folder / "pipelines/p.toml").read_text())
    assert "copy.toml also writes" in ws.run(table([1]), status="invalid").message


def test_a_file_saved_by_notepad_is_read(ws):
    ws.pipeline()
    path = ws.folder / "pipelines/p.toml"
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert ws.run(table([1])).read == 1


COMMENTED = """# Ours
[source]
kind = "csv"  # from the CRM
path = "a.csv"

[[transforms]]
name = "One"
kind = "map"  # first
fields = { a = "1", b = "a" }

[[transforms]]
name = "Two"
kind = "filter"  # second
keep = "true"
audit = { log_end = true }
"""


def test_a_save_keeps_comments_through_edits_and_moves():
    values = parse(COMMENTED, "p.toml")
    assert render(values, COMMENTED) == COMMENTED
    values["source"]["path"] = "b.csv"
    values["transforms"][0]["fields"] = {"b": "2", "SYS.ERROR": "null", "a": "b"}
    values["transforms"][1]["audit"]["log_keys"] = ["id"]
    values["transforms"].reverse()
    values["transforms"].append({"kind": "validate", "rules": [{"check": "x"}], "audit": {"log_end": True}})
    values["description"] = 'New\n"text"'
    text = render(values, COMMENTED)
    assert parse(text, "p.toml") == values
    assert list(parse(text, "p.toml")["transforms"][1]["fields"]) == ["b", "SYS.ERROR", "a"]
    assert [line.partition("# ")[2] for line in text.splitlines() if "# " in line] == [
        "Ours",
        "from the CRM",
        "second",
        "first",
    ]


def test_a_file_changed_on_disk_is_not_overwritten_unasked(ws):
    ws.pipeline()
    path = ws.folder / "pipelines/p.toml"
    opened = open_document(path)
    ws.pipeline(top='description = "theirs"')
    with pytest.raises(ChangedOnDisk):
        save_document(path, opened.values | {"description": "mine"}, opened)
    with pytest.raises(SettingError, match="already"):
        ws.workspace.pipelines.create("P", opened.values | {"cache": None})
    assert [info.description for info in ws.workspace.pipelines.all()] == ["theirs"]


@pytest.mark.parametrize(
    "text",
    [
        'source.kind = "csv"  # kept\nsource.path = "#a"\n[[transforms]]\nfields.a = "1"\nfields.b = "2"\n',
        'transforms = [{ fields = { a = "1", b = "2" } }]  # kept\nsource = { kind = "csv" }\n',
    ],
    ids=["dotted keys", "inline tables"],
)
def test_any_way_of_writing_toml_survives_a_save(text):
    values = parse(text, "p.toml")
    values["source"]["audit"] = {"log_end": True}
    values["transforms"][0]["fields"] = {"b": "2", "a": "1"}
    saved = render(values, text)
    assert (parse(saved, "p.toml"), list(parse(saved, "p.toml")["transforms"][0]["fields"])) == (values, ["b", "a"])
    assert saved.count("# kept") == 1
