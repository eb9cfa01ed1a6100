import pytest

from deltadesk.core.engine.engine import Engine
from support.reading import FileReader
from support.scratch import Scratch


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    with Scratch(tmp_path_factory.mktemp("reading")) as scratch, Engine() as engine:
        yield FileReader(scratch, engine)
