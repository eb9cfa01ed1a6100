import re
from pathlib import Path

from support.tutorial import follow

DOCS = Path(__file__).parents[2] / "docs"


def test_the_tutorial_can_be_followed_as_it_is_written(open_window, monkeypatch):
    ui, done, pictures = open_window(), [], []

    def noting(act):
        return lambda *words, **options: (done.extend(words), act(*words, **options))

    def picture(name):
        pictures.append(name)
        assert ui.fits(), name

    for action in ("click", "menu", "tab", "select", "type"):
        monkeypatch.setattr(ui, action, noting(getattr(ui, action)))
    follow(ui, picture)

    text, steps = (DOCS / "tutorial.md").read_text("utf-8"), iter(done)
    named = [" ".join(words.split()) for words in re.findall(r"\*\*(.+?)\*\*", text, re.DOTALL)]
    assert len(named) > 25
    for words in named:
        assert any(step.endswith(words) for step in steps), f'"{words}" is not the next thing to press'
    assert re.findall(r"images/([\w-]+)\.png", text) == pictures
