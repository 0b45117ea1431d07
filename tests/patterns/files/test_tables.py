import csv
import io
import random
import tracemalloc
from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support.files import SHARED, assert_problems, needs_shared, problems
from support.properties import seeded

from callboard.patterns import Row, TeamFileError, read_route_table, read_rows

CSV = 'request,route\n"Café, twice",billing\nIs it down?,no\n'
PAIRS = [("Café, twice", "billing"), ("Is it down?", "no")]


@pytest.fixture
def table(tmp_path):
    def read(data, name="table.csv", reader=read_route_table, **options):
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return list(reader(tmp_path / name, **options))

    return read


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("t.csv", CSV),
        ("t.csv", CSV.encode("utf-8-sig")),
        ("t.csv", CSV.replace("\n", "\r")),
        ("t.csv", CSV.replace("\n", "\r\n\r\n") + ",\r\n"),
        ("t.csv", "sep=;\nText;Category;\nCafé, twice;Billing;\nIs it down?;NO;"),
        ("t.txt", "Intent\tid\tUtterance\nbilling\t1\tCafé, twice\nno\t2\tIs it down?".encode("utf-16")),
        ("t.csv", f"Routing table, March\n\n{CSV}"),
        ("t.csv", CSV.replace("\nIs", "\nrequest,route\nIs")),
        ("t.csv", 'Request , Expected Route\n"Café, twice" , billing \nIs it down?, "no"'),
        ("t.jsonl", '{"text": "Café, twice", "label": "billing"}\n\n{"label": "no", "text": "Is it down?"}'),
        ("t", '{"text": "Café, twice", "label": "billing"}\n{"label": "no", "text": "Is it down?"}'),
        ("t.json", '[{"text": "Caf\\u00e9, twice", "label": "billing"},\n\t{"label": "no", "text": "Is it down?"}]'),
        ("t.json", '{"Café, twice": "billing", "Is it down?": "no"}'),
        ("t.yml", "- {request: 'Café, twice', route: billing}\n- {request: 'Is it down?', route: no}"),
        ("t.csv", f"```csv\n{CSV}```\n"),
        ("t.jsonl", '[\n{"text": "Café, twice", "label": "billing"},\n{"label": "no", "text": "Is it down?"}\n]'),
        ("t.yml", "Café, twice: billing\nIs it down?: no"),
        ("t.YAML", "billing: ['Café, twice']\nno:\n  - Is it down?"),
    ],
)
def test_every_form_gives_the_same_pairs(name, data, table):
    assert table(data, name, routes=["billing", "no"]) == PAIRS


def test_columns_can_be_named(table):
    text = CSV.replace("request,route", "Frage,Ziel")
    assert table(text, request_column="frage", route_column="Ziel") == PAIRS
    assert_problems(problems(table, text), (2, "among: Frage, Ziel"))
    assert_problems(problems(table, text, request_column="Frag", route_column="Ziel"), (2, "Did you mean 'Frage'?"))


def test_every_bad_row_is_reported_at_once(table):
    text = 'request,route\n"Two\nlines",biling\nOne, two,billing\nNo route\n,billing\nFine,billing\n"Open,billing\n'
    assert_problems(
        problems(table, text, routes=["billing"]),
        (2, "Did you mean 'billing'?"),
        (4, "in double quotes"),
        (5, "needs the name of its route"),
        (6, "must be text"),
        (8, "quote is not closed"),
    )


@pytest.mark.parametrize(
    ("name", "data", "line", "words"),
    [
        ("t.csv", "", 0, "no requests"),
        ("t.csv", "request,route\n", 0, "no requests"),
        ("t.csv", CSV.encode("cp1252"), 2, "UTF-8"),
        ("t.csv", "text,Text,route\na,b,c", 1, "twice"),
        ("t.jsonl", '{"text": "a", "route": "b"}\n{"text": "a', 2, "not JSON"),
        ("t.jsonl", '{"text": "a", "route": "b", "route": "c"}', 1, "repeated"),
        ("t.jsonl", "[1]", 1, "A row must be"),
        ("t.yml", "a: b\na: c", 2, "repeated"),
    ],
)
def test_a_bad_table_says_why(name, data, line, words, table):
    assert_problems(problems(table, data, name), (line, words))


def test_rows_keep_their_lines_and_long_cells(table):
    long, limit = "x" * 200_000, csv.field_size_limit()
    rows = table(f'id,body\n\n010,"a\nb"\n2,{long}', reader=read_rows)
    assert rows == [Row(3, {"id": "010", "body": "a\nb"}), Row(5, {"id": "2", "body": long})]
    assert csv.field_size_limit() == limit
    assert table('["\\ud83d\\ude00"]', "t.json", read_rows) == [Row(1, {"text": "😀"})]


def test_one_column_is_not_mistaken_for_a_title(table):
    assert table("text\nOne; two\nThree; four", reader=read_rows)[0].values == {"text": "One; two"}
    assert [line for line, _ in problems(table, "text\nOne, two\nThree, four", reader=read_rows)] == [2, 3]
    assert table("Orders for March\na;b\n1;2\n3;4", reader=read_rows)[0] == Row(3, {"a": "1", "b": "2"})


def test_a_table_of_one_column_never_loses_a_row(table):
    phrases = ["Hello", "Hi there", "Hello, world", "Question, please", "red,blue", "1,200", "One; two", "a|b", "x, 5"]
    rng, read = random.Random(1), 0
    for _ in range(400):
        header = rng.choice(["Customer message", "messages", "Text to route"])
        rows, gap = rng.choices(rng.sample(phrases, 2), k=rng.randint(1, 5)), rng.choice(["\n", "\r\n", "\n\n"])
        with suppress(TeamFileError):
            found = table(gap.join([header, *rows, ""]), reader=read_rows, columns=rng.choice([(), ["question"]]))
            assert [row.values for row in found] == [{header: row} for row in rows]
            read += 1
    assert read > 40


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Customer message\nHello, world\nBye, now\nThanks, all", "put each row that holds ',' in double quotes"),
        ("Customer message\n\nOne; two\nThree; four\nFive; six", "put each row that holds ';' in double quotes"),
        ("Customer message\nHello\ntext\nBye", "or line 3 below a title"),
        ('"Customer" message\nHello\nBye', "or line 2 below a title"),
        ("# of items\n1\n2", "or line 2 below a title"),
    ],
)
def test_a_line_that_may_be_a_title_or_the_header_is_refused(text, words, table):
    assert_problems(problems(table, text, reader=read_rows, columns=["text"]), (1, words))


@pytest.mark.parametrize(
    "text",
    [
        *["Our staff,\nname,city\nAnn,Oslo", "Our staff\n\nname,city\nAnn,Oslo", "Our staff\nname\tcity\nAnn\tOslo"],
        *["Our staff\nname,age\nAnn,40", 'Our staff\nname,city\nAnn,"Oslo, Norway"', "# staff\nname, city\nAnn, Oslo"],
        *["Our staff\nname,text\nAnn,Hi", "Our staff\nAs of May\n\nname;city\nAnn;Oslo"],
    ],
)
def test_a_clear_title_is_skipped(text, table):
    text += text[text.index("\nAnn") :]
    assert [row.values["name"] for row in table(text, reader=read_rows, columns=["text"])] == ["Ann", "Ann"]


@pytest.mark.parametrize(("name", "line"), [("t.csv", f"{'x' * 500},y\n"), ("t.jsonl", f'{{"a": "{"x" * 500}"}}\n')])
def test_memory_is_flat(name, line, tmp_path):
    (tmp_path / name).write_text("a,b\n" * name.endswith("csv") + line * 5000)
    tracemalloc.start()
    try:
        count, peak = sum(1 for _ in read_rows(tmp_path / name)), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 5000 and peak < 1_000_000


@needs_shared
def test_a_public_data_set_reads_as_it_is():
    path = SHARED / "data" / "routing" / "banking77-test.csv"
    with path.open(encoding="utf-8", newline="") as file:
        expected = [(row["text"].strip(), row["category"]) for row in csv.DictReader(file)]
    assert list(read_route_table(path)) == expected and len(expected) == 3080


quick = seeded(100)
cells = st.text('ab ,;|\t"\n#{', min_size=1, max_size=8).map(str.strip).filter(bool)


@quick
@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=5), st.sampled_from(",;|\t"))
@example([("a", '" ,')], ",")
def test_what_a_csv_writer_wrote_is_read_back(tmp_path_factory, pairs, delimiter):
    path, text = tmp_path_factory.getbasetemp() / "written.csv", io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("request", "route"), *pairs])
    path.write_bytes(text.getvalue().encode())
    assert list(read_route_table(path)) == pairs


@quick
@given(st.binary(max_size=30) | cells.map(str.encode), st.sampled_from(["csv", "jsonl", "json", "yml"]))
def test_any_bytes_give_rows_or_a_team_file_error(tmp_path_factory, data, suffix):
    (path := tmp_path_factory.getbasetemp() / f"any.{suffix}").write_bytes(data)
    try:
        assert all(row.line > 0 for row in read_rows(path))
    except TeamFileError as error:
        assert error.problems


def test_a_slip_in_a_json_file_is_told_as_json(table):
    assert_problems(problems(table, '[\n// mine\n{"text": "a", "label": "b"}]', "t.json"), (2, "This is not JSON"))
