import pickle

import pytest

from lmmcli.errors import LmmError, UsageError
from lmmcli.table import MissingColumn, Request, open_source

ROLES = {"numbers": "y", "either": "x", "labels": "g"}
EXPECTED = {"y": [1.5, -2.25, 30.0], "x": [0.0, 1.0, 2.0], "g": ["01", "1", "b"]}
FORMS = {
    "plain": "y,x,g\n1.5,0,01\n-2.25,1,1\n30,2,b\n",
    "no final line break": "y,x,g\n1.5,0,01\n-2.25,1,1\n30,2,b",
    "bom and crlf": "\ufeffy,x,g\r\n1.5,0,01\r\n-2.25,1,1\r\n,,\r\n30,2,b\r\n",
    "carriage returns": "y,x,g\r1.5,0,01\r,,\r-2.25,1,1\r30,2,b\r",
    "semicolons": "y;x;g\n1,5;0;01\n-2,25;1;1\n30;2;b\n",
    "tabs": "y\tx\tg\n1.5\t0\t01\n-2.25\t1\t1\n30\t2\tb\n",
    "bars": "y|x|g\n1.5|0|01\n-2.25|1|1\n30|2|b\n",
    "quoted decimal commas": 'y,x,g\n"1,5",0,01\n"-2,25",1,1\n30,2,b\n',
    "title and empty rows": 'Étude, y\n\n,,\ny,x,g\n\n1.5,0,01\n  \n-2.25,1,1\n"","",""\n30,2,b\n,,\n\n',
    "padding": 'y , x, "g"\n 1.5 , 0, "01"\n-2.25,\t1,1 \0\n30\u00a0, 2, b\n',
    "unnamed row names": '"","y","x","g"\n"1",1.5,0,"01"\n"2",-2.25,1,"1"\n"3",30,2,"b"\n',
    "write.table": '"y" "x" "g"\n"1" 1.5 0 "01"\n"2" -2.25 1 "1"\n"3" 30 2 "b"\n',
    "trailing delimiters": "y,x,g\n1.5,0,01,\n-2.25,1,1,\n30,2,b,\n",
    "quoted line breaks": 'y,"a\nb",x,g\n1.5,"c\n\n\n\n\n\n\n\n\n\n,d\n",0,01\n-2.25,"""\n",1,1\n30,5" pot,2,b\n',
    "unused duplicates": "y,z,x,z,g\n1.5,,0,,01\n-2.25,,1,,1\n30,,2,,b\n",
    "other signs": "y,x,g\n+1.5,0,01\n−2.25,1.0,1.0\n3e1,２,b\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_one_table(read, write, form):
    assert read(write(FORMS[form]), **ROLES) == EXPECTED


def test_missing_spellings_differ_for_numbers_and_labels(read, write):
    cells = ["NA", "", "NaN", "#N/A", " NA", ".", "None", "null"]
    path = write("y,g,z\n" + "".join(f"{cell},{cell},0\n" for cell in cells) + "inf,a,0\n")
    assert read(path, numbers="y", labels="g") == {
        "y": [None] * 8 + [float("inf")],
        "g": [None] * 5 + [".", "None", "null", "a"],
    }


def test_a_row_that_is_empty_only_in_the_used_columns_counts(read, write):
    assert read(write("y,g,z\n,,kept\n,,\nNA,NA,NA\n1,a,\n"), numbers="y", labels="g")["y"] == [None, None, 1]


def test_na_option(read, write):
    path = write("y,g\n-999,NA\n-999.0,?\n?,-999\n2,a\n")
    roles = {"numbers": "y", "labels": "g"}
    assert read(path, **roles, na=("-999", "?")) == {"y": [None, None, None, 2], "g": [None, None, None, "a"]}
    assert read(path, **roles, na=("", "?"))["g"] == ["NA", None, "-999", "a"]


def test_long_ids_keep_every_digit(read, write):
    ids = ["900000001000000001", "900000001000000002"]
    assert read(write("y,g\n" + "".join(f"1,{i}\n" for i in ids)), labels="g") == {"g": ids}


def test_a_column_in_two_roles(opened, write):
    chunk = opened(write("x,y\n01,1\n1,1\n"), numbers="x", labels="x").whole()
    assert chunk.numbers["x"].tolist() == [1, 1]
    assert chunk.labels["x"].levels.to_pylist() == ["01", "1"]


def test_no_columns_still_counts_rows(opened, write):
    assert opened(write(FORMS["plain"])).whole().size == 3


@pytest.mark.parametrize(("delimiter", "last"), [(",", "2.5"), (";", "2,5"), (";", "2.5")])
def test_decimals_after_many_integers(read, write, delimiter, last):
    path = write(f"x{delimiter}g\n" + f"1{delimiter}7\n" * 150 + f"{last}{delimiter}a7\n")
    assert read(path, either="x", labels="g") == {"x": [1] * 150 + [2.5], "g": ["7"] * 150 + ["a7"]}


def test_quoted_line_breaks_across_the_parsers_blocks(write):
    path = write("y,note\n" + "".join(f'{i},"a,b\n\n{i:0200}\n"\n' for i in range(12_000)))
    assert open_source(path, Request(numbers=("y",))).whole().numbers["y"].tolist() == list(range(12_000))


def test_encodings_are_named_not_guessed(read, write):
    for encoding in ("cp1252", "utf-16"):
        path = write("y,g\n1,Zürich\n".encode(encoding))
        with pytest.raises(LmmError, match=r"data\.csv.*--encoding"):
            read(path, numbers="y", labels="g")
        assert read(path, numbers="y", labels="g", encoding=encoding) == {"y": [1], "g": ["Zürich"]}


def test_a_comma_that_may_separate_thousands(read, write):
    path = write("y\tg\n1,234\ta\n12\tb\n")
    with pytest.raises(LmmError, match=r"'1,234'.*--decimal"):
        read(path, numbers="y")
    assert read(path, numbers="y", decimal=",") == {"y": [1.234, 12]}


def test_a_point_between_semicolons_gets_a_note(opened, write):
    path = write("y;g\n1.234;a\n")
    assert [note.code for note in opened(path, numbers="y").notes] == ["decimal_assumed"]
    assert opened(path, numbers="y", decimal=".").notes == []


def test_other_delimiters_are_named(read, write):
    path = write("y:g\n1:a\n")
    with pytest.raises(LmmError, match="--delimiter"):
        read(path, numbers="y", labels="g")
    assert read(path, numbers="y", labels="g", delimiter=":") == {"y": [1], "g": ["a"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("y,x,g\n", "no data rows"),
        ("y,x,g\n,,\n\n", "no data rows"),
        ("y,x,g,y\n1,2,3,4\n", "2 columns named 'y'"),
        ("y,x,g\n" + "1,2,a\n\n" * 9 + "12.o5,2,a\n", r"column 'y', row 10: '12\.o5'.*--na '12\.o5'[^-]*$"),
        ("y,x,g\n" + "1,2,a\n" * 9 + "1,12.o5,a\n", r"column 'x', row 10: '12\.o5'.*--factor x"),
        ("y,x,g\nlow,2,a\nhigh,2,a\n", "column 'y', row 1: 'low' is not a number"),
        ("y,x,g\n" + "1,2,a\n\n" * 7 + "1,2\n", "row 8: '1,2' has 2 cells, but the header has 3"),
        ("y,x,g\n1,5,2,a\n2,5,2,a\n", "row 1: .* has 4 cells"),
        ('y,x,g\n1.5,"1,200.50",a\n', "thousands separators"),
        ("y;x;g\n1,5;2,5;a\n1,5;1.234;a\n", r"row 2: '1\.234'.*--decimal"),
        ("y,x,g\n1,01/02/2024,a\n", "YYYY-MM-DD"),
        ('y,x,g\n1,"Feb 1, 2024",a\n', "YYYY-MM-DD"),
        (b"PK\x03\x04rest", "spreadsheet"),
    ],
)
def test_refusals_name_the_file_and_the_cause(read, write, content, message):
    with pytest.raises(LmmError, match=rf"data\.csv.*{message}"):
        read(write(content), **ROLES)


def test_a_missing_column_suggests_the_nearest(read, write):
    with pytest.raises(MissingColumn, match=r"data\.csv has no column 'days'\. Did you mean 'Days'\?") as caught:
        read(write("A title\nReaction;Days\n1;2\n"), numbers="Reaction days")
    assert pickle.loads(pickle.dumps(caught.value)).column == "days"


@pytest.mark.parametrize("option", ["delimiter", "decimal", "encoding"])
def test_bad_options(read, write, option):
    with pytest.raises(UsageError, match=f"--{option}"):
        read(write(FORMS["plain"]), **ROLES, **{option: "nonsense"})


@pytest.mark.parametrize(("first", "codes"), [("a", ["summary_row"]), ("Total", [])])
def test_a_last_row_of_totals_gets_a_note(write, first, codes):
    source = open_source(write(f"g,y\n{first},1\nb,2\nTotal,3\n"), Request(labels=("g",)))
    assert [note.code for note in source.notes] == codes
