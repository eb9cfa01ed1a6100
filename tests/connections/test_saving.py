"""Saving and removing what workspace.toml holds."""

import pytest

from deltadesk.core.errors import ChangedOnDisk, SettingError

ERP = {"kind": "database", "url": "postgresql://ann@db.invalid/erp"}


@pytest.fixture
def settings(ws):
    ws.write("workspace.toml", f'# Ask Ann\n[connections.erp]\nkind = "database"\nurl = "{ERP["url"]}"  # live\n')
    return ws.workspace.settings


def test_a_save_keeps_comments_and_what_others_changed_elsewhere(ws, settings):
    opened = settings.open()
    settings.save(("connections", "crm"), ERP, opened)
    saved = settings.save(("logs",), {"mode": "asynch", "keep_days": None}, opened)
    assert saved.values == {"connections": {"erp": ERP, "crm": ERP}, "logs": {"mode": "asynch"}}
    assert "# Ask Ann" in saved.text
    assert "# live" in saved.text
    with pytest.raises(ChangedOnDisk, match=r"\[logs\]"):
        settings.save(("logs",), {"keep_days": 3}, opened)
    settings.save(("logs",), {"keep_days": 3}, opened, overwrite=True)
    assert (ws.environment.settings.logs.mode, ws.environment.settings.logs.keep_days) == ("synch", 3)


def test_an_address_with_a_password_is_never_saved(settings):
    opened = settings.open()
    with pytest.raises(SettingError, match="holds a password"):
        settings.save(("connections", "erp"), ERP | {"url": "mysql://ann:plum-kettle@db.invalid/erp"}, opened)
    assert settings.open() == opened


def test_a_connection_in_use_is_not_removed(ws, settings):
    settings.save(("logs",), {"connection": "erp"}, settings.open())
    ws.pipeline(rest='[[outputs]]\nkind = "database"\nconnection = "erp"\n')
    with pytest.raises(SettingError, match="used by the log, the pipeline p"):
        ws.workspace.connections.remove("erp")
    settings.save(("logs",), None, settings.open())
    ws.pipeline()
    ws.workspace.connections.remove("erp")
    assert settings.open().values == {}
