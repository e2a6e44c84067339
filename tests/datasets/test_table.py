from itertools import product

import numpy as np
import pandas as pd
import pytest

from exacttensor.datasets.selection import select_columns
from exacttensor.datasets.table import read_table
from exacttensor.errors import InputError

EXPECTED = {"load": [1250.5, -3.0, 0.25], "wind speed": [0.5, 12000.0, 1e-5]}
CLEAN = "load,wind speed\n1250.5,0.5\n-3,12000\n0.25,1e-5\n"


@pytest.fixture
def read(tmp_path):
    def table(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return table


def variables(table, **options):
    selection = select_columns(table, **options)
    return table.frame(selection.variables, dict.fromkeys(selection.texts, ())).to_dict("list")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=|\n" + CLEAN.replace(",", "|"),
        "Wind tunnel\n\n" + CLEAN,
        "Wind tunnel,\n,\n" + CLEAN + ",\n\n",
        "Run 3, left wing, wet, cold\n" + CLEAN,
        "# " + CLEAN,
        '# load "wind speed"\n1250.5 0.5\n-3 12000\n0.25 1e-5\n',
        "#,load,wind speed\n0,1250.5,0.5\n1,-3,12000\n2,0.25,1e-5\n",
        "# exported, unchecked\n" + CLEAN,
        CLEAN + "# checked, twice, by the lab, on Monday\n",
        CLEAN.replace("-3", "# gust\n-3"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace(",", " , "),
        'load,wind speed\n"1,250.5",0.5\n\u22123,"12,000"\n.25,1D-5\n',
        "load;wind speed\n1.250,5;0,5\n-3;12 000\n0,25;1E-05\n",
        'load  "wind speed"\n1250.5   0.5\n  -3 12000\n0.25 1e-5\n',
        ",load,wind speed\n0,1250.5,0.5\n1,-3,12000\n2,0.25,1e-5\n",
        "Run ID,load,wind speed\n17,1250.5,0.5\n4,-3,12000\n9,0.25,1e-5\n",
        "name,load,wind speed\nA7,1250.5,0.5\nB2,-3,12000\nC1,0.25,1e-5\n",
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, content):
    assert variables(read(content)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("title\n\na,b\n1.5,2\n\n3,\n", "line 6, column 'b': the value is missing"),
        ("a,b\n1.5,2\n3\n4,5\n6,7\n", "line 3, column 'b': the value is missing"),
        ("a,b\n1.5,\n2.5,\n3.5,1\n", "line 2, column 'b': the value is missing"),
        ("a,b\n1.5,2\n3,NaN\n", r"missing \('NaN'\)"),
        ("a\nNA\n1.5\n2\n", "line 2, column 'a': the value is missing"),
        ("a,b,c,note\n1.5,NA,?\n1.5,2,3\n3,4,5\n", "line 2, column 'b'"),
        ("a,b\n" + "1.5,2\n" * 1500 + "3,nan\n", "line 1502, column 'b'"),
        ("a,b\n1.5,2\n3,1e999\n", "not a finite number"),
        ("a,b\n1.5,2\n3,1_0\n", "'1_0' is not a finite number"),
        ("a,b\nm,kg\n1.5,2\n3,4\n", "line 2, column 'a': 'm'"),
        ("a,b,c\n-,-,\n1.5,2,1\n3,4,1\n", "line 2, column 'a'.*looks like units"),
        ("a,b,c\n-,kg,\n1.5,2,1\n3,4,1\n", "line 2, column 'a'.*looks like units"),
        ("a,b\n1.5,2\n3,4\nSource: the lab\n", "line 4.*looks like a note"),
        ("a,b\n1.5,2\n#N/A,#N/A\n3,4\n", "line 3, column 'a': the value is missing"),
        ("a,b\n1.5,2\n#DIV/0!,\n3,4\n", "line 3"),
        ("a,b\nx,u\nx,u\na,b\nx,u\n", "line 4 repeats the header"),
        ('a,b,id\n1.5,2,"two\nlines"\n3,,one\n', "line 4, column 'b': the value is missing"),
        ('a,id\n1.5,x\n2.5,"y\n3.5,z\n', "line 3: a quote is never closed"),
        ("a,b\n1.5,2\n3,4,5\n6,7\n8,9\n", "line 3: cell 3 has no name"),
        ("a,b\n1.5,2\n3,4,5,6\n6,7\n8,9\n", "line 3"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "line 2"),
        ("a;b\n1,250;2\n3,500;4\n", "'1,250' is 1250 or 1.25"),
        ("a;b\n1.250;2\n3.500;4\n", "--decimal"),
        ("a;b\n1,5;2.5\n3,5;4.5\n", "decimal mark"),
        ("a,a\n1.5,2\n", "2 columns called 'a'"),
        ("1.5,2\n3,4\n", "--no-header"),
        ("A7,1.5,2\nB2,3,4\n", "--no-header"),
        ("a,b\n", "no rows"),
        ("", "no table"),
        ("a,b\n1.5,2\n".encode("utf-16"), "--encoding"),
        ("id,a\nx,1.5\ny,2\nTotal,3.5\n", "line 4: 'Total' starts a summary row"),
        ("a,note\n1.5,ok\n2,ok\n3,fine\n", "column 'note' holds 2 different texts"),
        ("a,note\n1.5,ok\n2,\n3,\n", "column 'note' is mostly empty"),
        ("a,b\n" + "1.5,2\n" * 9 + "3,two\n", "line 11, column 'b': 'two' is not a finite number"),
        ("a,b\n1.5,2\n" + "3,n.d.\n" * 9, "line 3, column 'b': 'n.d.' is no plain number"),
        ("a,b\n" + "1.5,none\n" * 1500 + "3,0.2\n", "line 2, column 'b': 'none' is no plain number"),
        ("a;b\n" + "1;2\n" * 1500 + "3;1.250\n", "line 1502, column 'b': '1.250' is 1.25 or 1250"),
        ("a,b\n" + "1.5,2\n" * 1500 + "Total,3000\n", "line 1502: 'Total' starts a summary row"),
        ("a,mass\n1.5,2 kg\n2,3 kg\n", "line 2, column 'mass': '2 kg' is no plain number"),
        ("trial,a\n1,1.5\n2,2.5\n3,0\n", "column 'trial' counts the rows"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        variables(read(content))


def test_options_settle_what_the_file_leaves_open(read):
    assert variables(read("a;b\n1,250;2\n3,500;4\n", decimal=","))["a"] == [1.25, 3.5]
    assert variables(read("a;b\n1,250;2\n3,500;4\n", decimal="."))["a"] == [1250, 3500]
    assert variables(read("é\n1.5\n".encode("cp1252"), encoding="cp1252")) == {"é": [1.5]}
    table = read("trial,a,note\n1,1.5,ok\n2,2.5,\n")
    assert list(variables(table, use=["A", "trial"])) == ["a", "trial"]
    assert list(variables(table, ignore=["trial", "note"])) == ["a"]


def test_a_first_row_of_numbers_is_data_or_names_as_the_user_says(read):
    content = "Spectra\n# raw, unscaled\n400,402.5\n0.5,1\n0.25,3\n"
    assert variables(read(content, header=True)) == {"400": [0.5, 0.25], "402.5": [1, 3]}
    assert variables(read(content, header=False)) == {"x0": [400, 0.5, 0.25], "x1": [402.5, 1, 3]}
    assert variables(read("1e-1 2\n3 4\n", header=False)) == {"x0": [0.1, 3], "x1": [2, 4]}


def test_repeated_words_are_categories(read):
    rows = ["Na,True,dry ether,5 mm", "K,False,dry\xa0ether,5 mm"] * 2
    table = read("\n".join(["ion,stirred,solvent,gap", *rows]))
    assert variables(table, discrete=["gap"]) == {
        "ion": ["Na", "K"] * 2,
        "stirred": ["True", "False"] * 2,
        "solvent": ["dry ether"] * 4,
        "gap": ["5 mm"] * 4,
    }
    assert table.labels("solvent", known=["Dry Ether"]).tolist() == ["Dry Ether"] * 4


def test_one_column_with_decimal_commas_is_not_two(read):
    assert variables(read("Title\nwind speed\n1,5\n2,25\n")) == {"wind speed": [1.5, 2.25]}


@pytest.mark.parametrize("rows", [300, 1500])
def test_numbers_are_read_to_the_last_bit(read, rows):
    values = np.random.default_rng(0).standard_normal(rows) * 1e-7
    assert read("x\n" + "\n".join(map(repr, values.tolist()))).numbers("x").tolist() == values.tolist()


def test_a_long_plain_file_has_the_same_columns_as_a_short_one(read):
    table = read("Title\n,a,b\n\n" + "".join(f"{row:05},{row / 2},7\n" for row in range(1500)))
    assert variables(table) == {"a": [row / 2 for row in range(1500)], "b": [7] * 1500}
    assert (len(table), table.text("Unnamed: 0")[-1]) == (1500, "01499")


def test_labels_have_one_spelling(read):
    assert set(read("x,kind\n1,caf\u00e9\n2,cafe\u0301 \n").labels("kind")) == {"caf\u00e9"}
    with pytest.raises(InputError, match=r"line 3.*'Steel' is also spelled 'steel'"):
        read("x,kind\n1,steel\n2,Steel\n").labels("kind")
    with pytest.raises(InputError, match=r"line 3.*missing"):
        read("x,kind\n1,steel\n2,\n3,iron\n").labels("kind")


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize(("opening", "closing", "gap"), [('"recheck', '6" pipe', 20), ('"', '"', 1)])
def test_a_stray_quote_loses_no_rows(read, separator, place, opening, closing, gap):
    rows = [["a", "b"], *([f"{row}.5", "7"] for row in range(60))]
    for number, row in enumerate(rows):
        row.insert(place, {0: "note", 10: opening, 10 + gap: closing}.get(number, "ok"))
    with pytest.raises(InputError, match=f"line 11: a quote opens here and closes on line {11 + gap}"):
        read("\n".join(map(separator.join, rows)))


def test_a_quoted_note_may_have_lines_separators_and_comments(read):
    table = read('a,note\n1.5,"wet, cold\n# and dark"\n2.5,"6"" pipe"\n')
    assert (table.text("note"), table.lines.tolist()) == (["wet, cold\n# and dark", '6" pipe'], [2, 4])


def measured(count=40):
    return pd.DataFrame(np.random.default_rng(0).gamma(3, size=(count, 3)).round(3), columns=list("abc"))


@pytest.mark.parametrize(
    "block",
    [
        lambda data: data.agg(["mean", "std", "min", "max"]),
        lambda data: data.describe(),
        lambda data: data.agg(["min", "max"]),
        lambda data: data.agg(["max"]),
        lambda data: data.agg(["mean", "std"]).set_axis(["moyenne", "écart"]).round(3),
        lambda data: data.agg(["sum"]).set_axis([""]),
    ],
)
@pytest.mark.parametrize("last", [False, True])
def test_statistics_below_the_data_are_refused_by_line(read, block, last):
    frame = pd.concat([measured(), block(measured())])
    text = frame.assign(id=frame.index).to_csv(index=False) if last else frame.to_csv(index_label="id")
    with pytest.raises(InputError, match=r"line 4[23].*summary row"):
        variables(read(text))


def test_a_subtotal_among_the_rows_is_refused(read):
    with pytest.raises(InputError, match="line 7: 'Subtotal'"):
        variables(read(measured().rename(index={5: "Subtotal"}).to_csv(index_label="id")))


def test_samples_that_resemble_statistics_are_kept(read):
    design = pd.DataFrame(
        [*product([10, 20], [100, 200], [1000, 2000]), (15, 150, 1500)], columns=list("abc")
    )
    grades = measured().assign(grade=["good"] * 30 + ["poor"] * 8 + ["average"] * 2)
    people = measured(4).assign(name=["Ann", "Min", "Eve", "Max"])
    for frame in (design, design[:-1], grades, grades[:-1], people):
        assert variables(read(frame.to_csv(index=False)))["a"] == frame["a"].tolist()


@pytest.mark.parametrize("codes", [["1.1", "1.10"], ["007", "7"]])
def test_declared_codes_stay_apart(read, codes):
    assert (
        variables(read("\n".join(["x,code", *(f"1.5,{code}" for code in codes)])), discrete=["code"])["code"]
        == codes
    )
