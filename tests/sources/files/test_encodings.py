import pytest

TOWNS = {
    "cp1250": ["Łódź", "Gdańsk", "Świętokrzyskie", "Bielsko-Biała"],
    "cp1251": ["Москва", "Казань", "Нижний Новгород"],
    "cp1252": ["Müller", "São Paulo €", "O’Neil"],
    "cp1253": ["Αθήνα", "Θεσσαλονίκη", "Πάτρα"],
    "gbk": ["北京市", "上海市", "广州市"],
    "big5": ["臺北市", "高雄市", "花蓮縣"],
    "cp874": ["กรุงเทพมหานคร", "เชียงใหม่", "ภูเก็ต"],
    "utf-8": ["m²", "€", "§¶±×÷¤¦¬†‡•‰™"],
    "utf-16-le": ["Müller", "Москва"],
    "ascii": ["~{ab~}", "+AGE-", "+ZeVnLIqe-"],
}


def towns(names):
    return "id;town\n" + "".join(f"{number};{name}\n" for number, name in enumerate(names))


@pytest.mark.parametrize("encoding", TOWNS)
def test_the_encoding_is_found(read, encoding):
    assert [record["town"] for record in read(towns(TOWNS[encoding]).encode(encoding)).records] == TOWNS[encoding]


def test_a_guess_is_told_until_the_encoding_is_set(read):
    content = towns(TOWNS["cp1251"]).encode("cp1251")
    assert read(content).warnings == [
        "data.csv is not UTF-8, and was read as cp1251. If letters look wrong, choose the encoding."
    ]
    assert read(content, encoding="cp1251").warnings == read(towns(TOWNS["cp1251"])).warnings == []


def test_a_stray_byte_stops_a_file_that_is_set_to_utf_8(read):
    assert "is not utf-8 text" in read.error(towns(TOWNS["utf-8"]).encode() + b"9;O\x92Neil\n", encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_an_accent_far_down_settles_the_encoding(read, encoding):
    assert read(towns(["a" * 100] * 3000 + ["Müller"]).encode(encoding)).records[-1]["town"] == "Müller"


@pytest.mark.parametrize("names", [["Müller"], *(TOWNS[name] for name in ("cp1250", "cp1251", "cp1253", "gbk"))])
def test_a_row_from_another_program_garbles_no_cached_record(ws, names):
    ws.pipeline()
    content = towns([*names, *(f"Town {number}" for number in range(200))]).encode()
    ws.run(content)
    before = ws.cached()
    assert "another encoding" in ws.run(content + "999;O’Neil\n".encode("cp1252"), status="held").message
    assert ws.cached() == before


@pytest.mark.parametrize("names", [["Müller", "Köln"], *(TOWNS[name] for name in ("cp1250", "cp1251", "gbk"))])
@pytest.mark.parametrize("stray", [b"O\x92Neil", b"Caf\xe9", b"cut \xc3"])
def test_a_stray_byte_garbles_no_first_load(ws, names, stray):
    ws.pipeline()
    assert "garbled letters" in ws.run(towns(names).encode() + b"9;%s\n" % stray, status="held").message


WITH_A_STRAY_BYTE = towns(["Müller", "Köln"]).encode() + b"9;O\x92Neil\n"


def test_a_stray_byte_garbles_nothing_that_goes_straight_to_an_output(ws):
    ws.pipeline(key=None, rest='[[outputs]]\nkind = "file"\npath = "out.csv"\n')
    assert "data.csv gives garbled letters" in ws.run(WITH_A_STRAY_BYTE, status="held").message
    assert not (ws.folder / "out.csv").exists()


@pytest.mark.parametrize("lookup", ["towns", "relay"])
def test_a_stray_byte_in_a_lookup_garbles_no_first_load(ws, lookup):
    def taking(name):
        step = """[[transforms]]\nkind = "map"\nfields = { town = "retrieve('t', {id: id}).town" }\n"""
        return f'[[lookups]]\nalias = "t"\npipeline = "{name}"\n{step}'

    ws.write("towns.csv", WITH_A_STRAY_BYTE)
    ws.write("data.csv", "id,name\n0,Zoë\n1,Åsa\n")
    ws.pipeline("towns", path="towns.csv", key=None)
    ws.pipeline("relay", key=None, rest=taking("towns"))
    ws.pipeline(rest=taking(lookup))
    assert "towns.csv gives garbled letters" in ws.run(status="held").message


@pytest.mark.parametrize("encoding", ["cp1250", "cp1251", "cp1252", "cp1253", "gbk"])
def test_a_first_load_in_a_code_page_is_written(ws, encoding):
    ws.pipeline()
    ws.run(towns(TOWNS[encoding]).encode(encoding))
    assert [record["town"] for record in ws.cached()] == TOWNS[encoding]


WESTERN = ["Köln", "Bonn"]


@pytest.mark.parametrize("earlier", [["Bonn"], WESTERN])
@pytest.mark.parametrize("pipeline", [{}, {"key": None, "rest": '[[outputs]]\nkind = "file"\npath = "out.csv"\n'}])
def test_another_guess_garbles_no_new_record(ws, earlier, pipeline):
    ws.pipeline(**pipeline)
    ws.run(towns(earlier).encode("cp1252"))
    later = towns([*earlier, "Cèdre"]).encode("cp1252")
    assert "read as cp1250" in ws.run(later, status="held").message
    ws.pipeline(source='encoding = "cp1252"', **pipeline)
    ws.run(later)


def test_a_code_page_that_was_accepted_is_kept(ws):
    ws.pipeline()
    ws.run(towns(["Bonn"]))
    ws.run(towns(["Bonn", *TOWNS["cp1250"]]).encode("cp1250"), status="held")
    ws.run(accept=True)
    ws.run(towns(["Bonn", *TOWNS["cp1250"], "Wrocław"]).encode("cp1250"))
    assert ws.cached()[-1]["town"] == "Wrocław"
    assert "read as cp1252" in ws.run(among_latin(["Dvořák"]).encode("cp1250"), status="held").message


def among_latin(names):
    rows = (f"{number};{name};Smith Works;buyer{number}@example.org\n" for number, name in enumerate(names * 4))
    return (
        "id;town;name;email\n" + "".join(rows) + "".join(f"{n};York;Baker Works;a@example.org\n" for n in range(20, 60))
    )


@pytest.mark.parametrize("encoding", ["cp1251", "cp1253"])
def test_another_alphabet_that_is_taken_for_accents_is_no_first_load(ws, encoding):
    ws.pipeline()
    assert "garbled letters" in ws.run(among_latin(TOWNS[encoding][:1]).encode(encoding), status="held").message


@pytest.mark.parametrize("name", ["Wrocław", "Dąbrowa", "Bożena", "Łukasz"])
def test_polish_that_is_taken_for_western_is_no_first_load(ws, name):
    ws.pipeline()
    assert "garbled letters" in ws.run(among_latin([name, "Kraków"]).encode("cp1250"), status="held").message


def test_units_and_prices_are_no_garbled_letters(ws):
    ws.pipeline()
    ws.run(among_latin(["12 Nm³h", "£millions", "¿Qué?", "Revenue¹"]).encode("cp1252"))
    assert ws.cached()[0]["town"] == "12 Nm³h"
