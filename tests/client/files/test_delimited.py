import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from margrave.errors import InvalidInput
from margrave.files import delimited
from margrave.files import text as text_files
from margrave.files.opening import open_source
from margrave.files.reading import Reading, Roles


def each_line(form):
    return lambda text: "".join(form(line) + "\n" for line in text.splitlines())


SAME_TABLE = {
    "semicolons": lambda text: text.replace(",", ";"),
    "bars": lambda text: text.replace(",", "|"),
    "aligned with spaces": each_line(lambda line: "".join(f"{c:>20}" for c in line.split(","))),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "Excel's Unicode text": lambda text: text.replace(",", "\t").encode("utf-16"),
    "hint of a wide character": lambda text: "sep=§\n" + text.replace(",", "§"),
    "single quotes": each_line(lambda line: "'" + line.replace(",", "','") + "'"),
    "row names from R": lambda text: "\n".join(
        f'"bird {at}",{line}' if at else line for at, line in enumerate(text.splitlines())
    ),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "title": lambda text: "Penguins, 2007 to 2009\n\n" + text,
    "padded title": lambda text: "Penguins,,,,,,,\nExported,2020,,,,,,\n,,,,,,,\n" + text,
    "comments above": lambda text: "# Source: Palmer\n# " + text,
    "group names": lambda text: "what,where,size,size,size,size,,\n" + text,
    "row of units": lambda text: text.replace("\n", "\n,,mm,mm,mm,g,,\n", 1),
    "hint for Excel": lambda text: "sep=;\n" + text.replace(",", ";"),
    "empty rows": lambda text: text.replace("\nGentoo", "\n\n  \n,,,,,,,\nGentoo") + ",,,,,,,\n\n",
    "trailing separators": each_line(lambda line: line + ",,"),
    "trailing separators below the header": lambda text: (
        text.replace("7\n", "7,\n").replace("8\n", "8,\n").replace("9\n", "9,\n")
    ),
    "all quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "spaces before quotes": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "spaces in names": lambda text: text.replace("island,", " island ,"),
    "row numbers from R": lambda text: "\n".join(
        f"{at + 80},{line}" if at else line for at, line in enumerate(text.splitlines())
    ),
    "row of totals": lambda text: text + "Total,,15021,5865,68713,1437000,,\n",
    "row of averages": lambda text: text + "Average,,43.9,17.2,200.9,4201.8,,\n",
    "files joined end to end": lambda text: text.replace(
        "\nGentoo", f"\n\ufeff{text.splitlines()[0]}\nGentoo", 1
    ),
}


@pytest.mark.parametrize("target", ["species", None])
@pytest.mark.parametrize("change", SAME_TABLE.values(), ids=SAME_TABLE)
def test_an_untidy_file_gives_the_clean_table(read, penguins, change, target):
    clean, untidy = read(penguins, target).rows, read(change(penguins), target).rows
    assert clean.features.shape == (344, 7)
    assert_frame_equal(untidy.features, clean.features)
    assert untidy.labels.to_list() == clean.labels.to_list()


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2,a\n2.5,3,b\n3.5,4,a\n",
        "NA,,NA\n2.5,3,a\n3.5,4,b\n",
        "?,,1\n2.5,3,2\n3.5,4,1\n",
        "red,big,yes\nred,small,no\nblue,big,no\n",
        "cat,2024-01-31 10:30,a\ndog,2024-01-31 11:30,b\ncat,2024-01-31 12:30,a\n",
        "2024-01-31,1,a\n2024-02-01,2,b\n2024-02-02,3,a\n",
    ],
)
def test_a_file_without_a_header_keeps_its_first_row(read, text):
    file = read(text)
    assert file.rows.features.columns == ["0", "1"]
    assert file.rows.lines.tolist() == [1, 2, 3]
    assert not file.origin.has_header


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("colour,size,fits\nred,big,yes\nred,small,no\n", ["colour", "size"]),
        ("0,1,2,3\n.5,.1,.2,1\n.3,.2,.1,0\n", ["0", "1", "2"]),
        ("id,2019,kind\n4,1.5,0\n7,2.5,1\n", ["id", "2019"]),
    ],
)
def test_a_header_is_found(read, text, names):
    assert read(text).rows.features.columns == names


def test_decimal_commas_are_not_the_delimiter(read):
    assert read("1,5;2,5;a\n3,5;4,5;b\n").rows.features.row(0) == ("1,5", "2,5")


def test_a_doubtful_header_must_be_settled(read):
    text = "400,410,420,kind\n" + "1,2,3,a\n4,5,6,b\n" * 9
    with pytest.raises(InvalidInput, match=r"line 1 could be a header or data.*--no-header"):
        read(text)
    assert len(read(text, header=True).rows.labels) == 18
    assert len(read(text, "kind").rows.labels) == 18
    assert len(read(text, header=False).rows.labels) == 19


def test_skipped_lines_still_count(read):
    assert read("a,b\nc,d\nx,y\n1,a\n\n2,b\n", skip_rows=2).rows.lines.tolist() == [4, 6]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,b", "line 4 has 2 cells where the table has 3"),
        ("1,2,3,b", "line 4 has 4 cells.*put quotes"),
        ("1,234,5,", "line 4 has 4 cells"),
        ('1,2,"b', "line 4 opens a quote"),
        ('1,"2"x,b', "line 4 has a quote that is misplaced"),
    ],
)
def test_a_broken_row_is_named(read, row, message):
    with pytest.raises(InvalidInput, match=message):
        read(f"x,z,y\n1,2,a\n3,4,b\n{row}\n5,6,a\n7,8,b\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        ("x,x,y\n1,2,a\n", "names 2 columns 'x'"),
        ("x~y\n1~a\n2~b\n", "--delimiter"),
        ("x,y\n1,é\n".encode("cp1252"), "--encoding cp1252"),
    ],
)
def test_an_unusable_file_is_explained(read, content, message):
    with pytest.raises(InvalidInput, match=message):
        read(content)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_windows_encoding_can_be_given(read, encoding):
    file = read("x,y\r\n1,é\r\n2,€\r\n".encode(encoding), encoding=encoding)
    assert file.rows.labels.to_list() == ["é", "€"]
    with pytest.raises(InvalidInput, match="not a known encoding"):
        read("x,y\n", encoding="klingon")


def test_a_value_is_not_taken_for_the_targets_name(read, penguins):
    with pytest.raises(InvalidInput, match="no column 'Adelie'"):
        read(penguins, "Adelie")


def test_names_are_never_patterns(read):
    features = read('^x.*$,*,y\n1,"2.5",a\n2,3,b\n').rows.features
    assert [name.strip() for name in features.columns] == ["^x.*$", "*"]
    assert features.rows() == [(1, 2.5), (2, 3)]


def test_the_cells_of_an_ignored_column_are_not_sent(read):
    features = read("secret,x,y\nu,1,a\nv,2,b\n", roles=Roles(ignore=["secret"])).rows.features
    assert features.rows() == [(None, 1), (None, 2)]


def test_a_quote_inside_a_plain_cell_is_text(read):
    file = read('size,y\n5" nail,a\n6" nail,b\n', "y")
    assert file.rows.features["size"].to_list() == ['5" nail', '6" nail']


@pytest.mark.parametrize(
    "notes",
    [
        ['"Fine" she said', "late", '"No" he said'],
        ['"opened', "late", 'closed"'],
        ["late", "early", '"opened'],
    ],
)
def test_a_stray_quote_between_tabs_is_text(read, notes):
    text = 'y\tnote\nb\t"say ""no"""\n' + "".join(f"a\t{note}\n" for note in notes)
    assert read(text, "y").rows.features["note"].to_list() == ['say "no"', *notes]


def test_a_quoted_cell_between_tabs_may_span_lines(read):
    rows = read('y\tnote\na\t"one\ntwo"\nb\tthree\n', "y").rows
    assert rows.features["note"].to_list() == ["one\ntwo", "three"]


def test_spaces_separate_codes_but_not_the_words_of_a_lone_column(read, tmp_path):
    assert read("K0 12 M0 2\nK1 18 M1 2\nK0 24 M1 1\n").rows.features.row(0) == ("K0", 12, "M0")
    (tmp_path / "lone").write_text("city\nNew York\nLos Angeles\nSan Jose\n")
    with open_source(tmp_path / "lone", Reading(print, known_names=frozenset(["city"]))) as source:
        assert next(source.batches).cells["city"][0] == "New York"


@pytest.mark.parametrize("cell", ["x^2", "xڀ", "long " * 60_000], ids=["zlib", "zlib too", "long"])
@pytest.mark.parametrize("end", ["", "\n"])
def test_any_first_cell_is_read(read, cell, end):
    assert read(f"term,y\n{cell},a\n{end}z,b\n", "y").rows.features["term"].to_list() == [cell, "z"]


def test_an_open_quote_is_not_followed_to_the_end_of_a_long_file(read, monkeypatch):
    monkeypatch.setattr(delimited, "MOST_CHARACTERS", 100)
    with pytest.raises(InvalidInput, match="line 3 has a cell of more than 100 characters"):
        read('x,y\n1,a\n2,"b\n' + "3,a\n" * 50, "y")


CELLS = st.text('ab1,"\n', max_size=4).map(lambda text: text or None)


@given(
    st.lists(st.tuples(st.just("k"), CELLS, CELLS), min_size=1, max_size=20),
    st.integers(8, 60),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_cells_and_lines_survive_any_block_boundary(tmp_path_factory, rows, block, quoting):
    written, lines = io.StringIO(), []
    writer = csv.writer(written, quoting=quoting, lineterminator="\n")
    writer.writerow("xyz")
    for row in rows:
        lines.append(written.getvalue().count("\n") + 1)
        writer.writerow(row)
    path = tmp_path_factory.getbasetemp() / "blocks.csv"
    path.write_text(written.getvalue())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_files, "BLOCK_CHARACTERS", block)
        patch.setattr(text_files, "LEAST_LINES", 1)
        with open_source(path, Reading(print, known_names=frozenset("xyz"))) as source:
            batches = list(source.batches)
    assert [row for batch in batches for row in batch.cells.rows()] == rows
    assert [line for batch in batches for line in batch.lines] == lines
