"""A pipeline that only speaks of secrets is saved as it is, and a mask is never saved in the place of one."""

import pytest

from deltadesk.core.api.drafts import Drafts, Version
from deltadesk.core.errors import SettingError

SOURCE = '[source]\nkind = "http"\n'
FILTER = '[[transforms]]\nkind = "filter"\nkeep = '
TYPO = "[[outp\n"


def version_of(lines):
    return Version(Drafts.from_text("p", f"{SOURCE}{lines}\n"), "")


def assert_kept_and_saved(drafts, version):
    drafts.keep("p", version)
    assert drafts.kept("p").content.text() == version.content.layout
    assert not drafts.kept("p").content.lacks_a_secret
    drafts.save("p", version)
    assert drafts.saved("p").content.text() == version.content.layout


@pytest.mark.parametrize("ending", ["", TYPO])
@pytest.mark.parametrize(
    "lines",
    [
        "# password: ask Ana",
        "# API-key: see the Settings page",
        f"{FILTER}\"token = 'x' or password = '•••'\"",
        f"{FILTER}\"link = concat('https://host:8443',path,'@',name)\"",
        f"{FILTER}\"link not like 'https://%:%@%'\"",
        f"{FILTER}\"not regexp_matches(link, '://.*:.*@')\"",
        '[[transforms]]\nkind = "map"\nfields = { token = "\'•••\'" }',
    ],
)
def test_words_and_expressions_about_secrets_are_left_alone(ws, lines, ending):
    assert_kept_and_saved(ws.workspace.drafts, version_of(f"{lines}\n{ending}"))


@pytest.mark.parametrize(
    "lines",
    [
        "# Links look like http://host:port/path.",
        '[parameters]\nsecret = false\ntoken = "EUR"\nhidden = "•••"',
        f"{FILTER}\"link <> 'http://host:port'\"",
    ],
)
def test_valid_settings_that_resemble_secrets_are_left_alone(ws, lines):
    assert_kept_and_saved(ws.workspace.drafts, version_of(lines))


@pytest.mark.parametrize(
    "comment", ["# password: hunter2 since May", "# password: ask Ana, token = hunter2", "# Cookie: id=hunter2; a=b"]
)
def test_a_secret_among_words_is_still_found(ws, comment):
    ws.workspace.drafts.keep("p", version_of(comment))
    assert "hunter" not in ws.workspace.drafts.kept("p").content.text()


@pytest.mark.parametrize(
    ("typed", "setting"),
    [
        ('url = "https://ana:hunter2@example.org"', ("source", "url")),
        ('url = "people?api_key=hunter2"', ("source", "url")),
        ('headers = { Authorization = "hunter2" }', ("source", "headers", "Authorization")),
        ('[parameters]\npassword = "hunter2"', ("parameters", "password")),
        ('[parameters]\ntoken = "EUR"', ("parameters", "token")),
        (f"{FILTER}\"link = 'ftp://ana:hunter2@example.org'\"", ("transforms", 0, "keep")),
    ],
)
def test_a_mask_is_not_saved_as_the_value(ws, typed, setting):
    drafts = ws.workspace.drafts
    drafts.keep("p", version_of(f"{typed}\n{TYPO}"))
    mended = drafts.from_text("p", drafts.kept("p").content.text().replace(TYPO, ""))
    assert mended.lacks_a_secret
    with pytest.raises(SettingError, match="stands for a secret that was not kept") as refusal:
        drafts.save("p", Version(mended, ""))
    assert (refusal.value.setting, drafts.saved("p")) == (setting, None)
