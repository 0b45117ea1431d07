import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.grids import WAREHOUSE
from support.properties import seeded

from callboard.patterns import GridMap, MapError

MOVING_AI = "type octile\nheight 2\nwidth 4\nmap\n.GS@\nOTW.\n"


def test_a_drawing():
    floor = GridMap.parse(WAREHOUSE)
    assert (floor.width, floor.height, floor.station, floor.rows[3]) == (7, 7, (3, 5), "#.#.#.#")
    assert list(floor.items.items()) == [("A", (1, 3)), ("B", (5, 4)), ("C", (3, 3)), ("D", (2, 1))]


def test_a_moving_ai_map_has_no_items():
    assert GridMap.parse(MOVING_AI) == GridMap(("...#", "###."))


def test_a_repeated_letter_is_numbered():
    assert GridMap.parse("APA").items == {"A": (0, 0), "A#2": (2, 0)}


def test_spaces_at_the_edge_of_an_open_drawing_are_floor():
    assert GridMap.parse("   \n P \n   \n") == GridMap.empty(3, 3, station=(1, 1))


SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-le": lambda text: text.encode("utf-16-le"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "crcrlf": lambda text: text.replace("\n", "\r\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "blank lines around": lambda text: f"\n \n{text}\n\n".encode(),
    "trailing blanks": lambda text: text.replace("\n", " \t\n").encode(),
    "one trailing blank": lambda text: text.replace("\n", " \n", 1).encode(),
    "no-break spaces": lambda text: text.replace(" ", "\xa0").encode(),
    "end-of-file mark": lambda text: f"{text}\x1a".encode(),
}


@pytest.mark.parametrize("text", [WAREHOUSE, MOVING_AI], ids=["drawing", "moving-ai"])
@pytest.mark.parametrize("way", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text, way):
    (tmp_path / "map").write_bytes(SAVED[way](text))
    assert GridMap.read(tmp_path / "map") == GridMap.parse(text)


@pytest.mark.parametrize("change", [str.upper, str.lower, lambda text: text.replace("\n", "\n\n")])
def test_a_moving_ai_map_in_another_case_or_spacing(change):
    assert GridMap.parse(change(MOVING_AI)) == GridMap.parse(MOVING_AI)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (" \n", "is empty"),
        ("####\n#P#\n####", "line 2, column 4: the map is ragged"),
        ("\n####\n#P  #\n####", "line 3, column 5: the map is ragged"),
        ("###\n#P #\n####", "line 1, column 4: the map is ragged"),
        ("P..\n\n...", "line 2, column 1: the map is ragged"),
        ("P.\n.P", "line 2, column 2: a second station; the first is at line 1, column 1"),
        ("P.\x1b", r"line 1, column 3: '\\x1b' has no meaning"),
        ("P\t.", r"line 1, column 2: '\\t' has no meaning"),
        (MOVING_AI.replace("W.", "W"), "line 6, column 4: the map is ragged"),
        (MOVING_AI.replace("W.", "W?"), r"line 6, column 4: '\?' has no meaning"),
        (MOVING_AI.replace("height 2", "height 3"), "line 7, column 1: the header says 3 rows, and there are 2"),
        (MOVING_AI.replace("height 2", "height 1"), "line 6, column 1: the header says 1 rows"),
        (MOVING_AI.replace("width 4", "width -4"), "line 3, column 7: the width must be a whole number"),
        (MOVING_AI.replace("width 4", "width " + "9" * 5000), "line 3, column 7"),
        (MOVING_AI.replace("map\n", ""), "line 4, column 1: a Moving AI map starts with"),
        (MOVING_AI.replace("width 4", "width 999999999"), "the limit is 1,048,576 squares"),
        (("." * 1025 + "\n") * 1024, "the limit is 1,048,576 squares"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_bad_map_is_refused_with_its_place(text, words):
    with pytest.raises(MapError, match=words):
        GridMap.parse(text)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"P.\r\n.\xe9", "line 2, column 2 is not UTF-8"),
        (b"PK\x03\x04\x00\x00", "binary"),
        (b"." * (8 * 2**20 + 1), "larger than the limit"),
    ],
    ids=["latin-1", "binary", "huge"],
)
def test_a_bad_file_is_refused(tmp_path, data, words):
    (tmp_path / "map").write_bytes(data)
    with pytest.raises(MapError, match=words):
        GridMap.read(tmp_path / "map")


@pytest.mark.parametrize("rows", ["..", (), ("..", "."), (".P.",), ["..", ".."]])
def test_rows_given_directly_are_checked(rows):
    with pytest.raises(MapError, match="GridMap.parse"):
        GridMap(rows)


PIECES = [*"#. PAa@T\t\n\r\0é\ufeff", "\r\n", "type octile\n", "height ", "width ", "map\n", "2", "-1", "9" * 30]


@seeded(200)
@given(
    st.sampled_from(["", WAREHOUSE, MOVING_AI]),
    st.lists(st.tuples(st.integers(0, 60), st.integers(0, 2), st.sampled_from(PIECES)), max_size=6),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
)
def test_any_file_gives_a_sound_map_or_a_map_error(tmp_path_factory, text, edits, encoding):
    for place, dropped, piece in edits:
        text = text[:place] + piece + text[place + dropped :]
    (path := tmp_path_factory.getbasetemp() / "edited.map").write_bytes(text.encode(encoding, "replace"))
    try:
        floor = GridMap.read(path)
    except MapError as error:
        assert path.name in str(error)
    else:
        assert {len(row) for row in floor.rows} == {floor.width}
        assert all(map(floor.is_free, filter(None, [floor.station, *floor.items.values()])))


@seeded(100)
@given(st.lists(st.text("#.", min_size=4, max_size=4), max_size=5), st.sampled_from(["\n", "\r\n", "\r"]))
def test_a_drawing_is_read_back(rows, end):
    assert GridMap.parse(end.join(["#P.#", *rows, ""])) == GridMap(("#..#", *rows), station=(1, 0))
