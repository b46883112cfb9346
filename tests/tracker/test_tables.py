import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from openpyxl import Workbook

from tracker.errors import InputError
from tracker.tables import read_table, read_text


def read(path):
    table = read_table(path, lambda headings: {"x", "y"} <= set(headings), "x and y")
    return tuple(table.numbers(table.find(axis)).tolist() for axis in "xy")


def write(folder, text, encoding="utf-8"):
    (folder / "table.csv").write_bytes(text.encode(encoding))
    return folder / "table.csv"


@example((",", "."), "utf-8", "\r", "", [0, -4, 0, 0])
@given(
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ",")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "Ovaire gauche, côté 2; x\n\n", "sep=;\n"]),
    st.lists(st.integers(-(10**6), 10**6), min_size=1, max_size=5),
)
def test_any_dialect_gives_the_same_numbers(
    tmp_path_factory, marks, encoding, newline, title, cents
):
    delimiter, decimal = marks
    rows = [[" X ", "y", "Note"]] + [
        [f"{n / 100:.2f}".replace(".", decimal), "7", "é"] for n in cents
    ]
    text = title + "\n".join(map(delimiter.join, [*rows, ["", "", ""]])) + "\n\n"
    path = write(tmp_path_factory.mktemp("table"), text.replace("\n", newline), encoding)
    assert read(path) == ([n / 100 for n in cents], [7] * len(cents))


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ('x,y\n"1,234.5",1', 1234.5),
        ("x;y\n1.234,5;1", 1234.5),
        ("x;y\n1 234,5;1", 1234.5),
        ("x;y\n1,234;1", 1.234),
        ("x;y\n1.234;0,5", 1234),
        ('x,y\n"1,234",0.5', 1234),
        ("x;y\n−2;1", -2),
        ("x,y,x,note,note\n3,1,3,a,b", 3),
    ],
)
def test_numbers_as_people_write_them(tmp_path, text, x):
    assert read(write(tmp_path, text))[0] == [x]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('x,y\n"1,234",1\n999,1', "Line 2 has 1,234 for x, which could mean 1234 or 1.234"),
        ("x;y\n1.234;1\n999;1", "could mean"),
        ("x,y\n\n1,2\n3,", "Line 4 has '' for y"),
        ("x,y\n1,inf", "not a number"),
        ("x,y\n1,5,2,5", "Line 2 has more values"),
        ("x,y,X,Y\n1,2,3,4", "Two different columns are headed x"),
        ("1,2\n3,4", "No row of headings with x and y"),
    ],
)
def test_doubt_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(write(tmp_path, text))


def test_excel_with_a_title_and_a_sheet_of_notes(tmp_path):
    book = Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in [["Slide 1"], [], [None, "X", "Y"], [None, 1.234, 2], [None, "3,5", 4]]:
        sheet.append(row)
    book.save(tmp_path / "clicks.XLSX")
    assert read(tmp_path / "clicks.XLSX") == ([1.234, 3.5], [2, 4])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_long_table_with_one_accent(tmp_path, encoding):
    text = "x (µm);y (µm)\r\n" + "406.6;a\r\n" * 3000
    assert read_text(write(tmp_path, text, encoding)) == text
