import pytest

from support.reading import read


@pytest.mark.parametrize("text", ['{"id": "x"}\n\f\n{"id": 2}\v\n', '[{"id": "x"},\f\n\n{"id": 2}]'])
def test_a_page_break_between_records_is_a_space_to_both_readers(ws, text):
    ws.write("data.json", text)
    found = read(ws, kind="json", path="data.json", types={"id": "number"}, audit={"on_error": "reject"})
    assert found.records == [{"id": 2}]
