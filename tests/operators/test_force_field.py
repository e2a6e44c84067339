import pickle

import numpy as np
import pandas as pd
import pytest

import exacttensor as et
from exacttensor.errors import InputError

CLEAN = "1 1 1600.5\n2 2 3800.25\n1 1 1 -60.6\n1 2 1 -46.4\n1 1 2 2 13.2\n"
ROWS = [(1, 1, 1, -60.6), (1, 2, 1, -46.4), (1, 1, 2, 2, 13.2)]
STATED = {"first_index": 1, "convention": "derivatives"}
BY_HAND = et.Problem(
    2,
    "line",
    kinetic=["800.25", "1900.125"],
    potential="800.25*x^2 + 1900.125*y^2 - 10.1*x^3 - 23.2*x^2*y + 3.3*x^2*y^2",
    metastable=True,
)


@pytest.fixture
def read(tmp_path):
    def problem(table=CLEAN, keys='first_index = 1\nconvention = "derivatives"', above=""):
        (tmp_path / "field.txt").write_bytes(table.encode())
        (tmp_path / "molecule.toml").write_text(f'{above}\n[force_field]\ntable = "field.txt"\n{keys}')
        return et.Problem.from_file(tmp_path / "molecule.toml")

    return problem


@pytest.mark.parametrize(
    "table",
    [
        CLEAN,
        "\ufeffWater, 2 modes\r\n# in cm^-1\r\n" + CLEAN.replace("\n", " ! checked\r\n"),
        CLEAN.replace(" ", "\t").replace("1\t1\t1\t", "cubic\n1\t1\t1\t"),
        CLEAN.replace(" ", ", ").replace("13.2", "1.32D+1").replace("-", "\u2212"),
        CLEAN.replace(" ", ";").replace(".", ","),
        CLEAN.replace(".", ","),
        "i,j,k,l,value\n1,1,,,1600.5\n2,2,,,3800.25\n1,1,1.0,,-60.6\n1,2,1.0,,-46.4\n1,1,2.0,2.0,13.2\n",
        '"1","1600.5",,,\n2,3800.25,,,\n1,1,1,-60.6,\n1,2,1,-46.4,\n1,1,2,2,13.2\n,,,,\n',
    ],
)
def test_a_table_as_people_save_it_is_the_taylor_series(read, table):
    assert read(table) == BY_HAND


def test_arrays_and_coefficients_give_the_same_problem():
    frequencies = np.array([1600.5, 3800.25])
    padded = pd.DataFrame([(1, 1, 1, None, -60.6), (1, 2, 1, None, -46.4), ROWS[2]])
    for rows in (ROWS, padded, padded.to_numpy(), {row[:-1]: row[-1] for row in ROWS}):
        assert et.Problem.from_force_field(rows, frequencies, **STATED) == BY_HAND
    rows = zip([np.zeros(3, int), (0, 0, 1), (0, 0, 1, 1)], np.array([-10.1, -23.2, 3.3]), strict=True)
    assert et.Problem.from_force_field(rows, frequencies, first_index=0, convention="coefficients") == BY_HAND


def test_the_problem_does_not_depend_on_the_table(read, tmp_path):
    problem = read(above='potential = "x[0]^6 # a wall"')
    (tmp_path / "field.txt").unlink()
    for copy in (et.Problem.from_record(problem.to_record()), pickle.loads(pickle.dumps(problem))):
        assert copy.metastable and copy == BY_HAND.replace(potential=f"{BY_HAND.potential} + x^6")
    with pytest.raises(InputError, match="force_field"):
        et.Problem.from_record({"force_field": {"table": "field.txt", **STATED}})


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (CLEAN + "2 1 1 5.0", "line 6: the constant 1 1 2 is repeated from line 4"),
        (CLEAN + "\n2 2 5.0", "line 7: the frequency of mode 2 is repeated from line 2"),
        (CLEAN + "1 3 3 5.0", "line 6: the index 3 is out of range"),
        (CLEAN + "0 1 1 5.0", "line 6: the index 0 is out of range"),
        (CLEAN.replace("2 2 38", "3 3 38"), "line 2.*mode 2 has none"),
        (CLEAN.replace("1600.5", "-1600.5"), "line 1: the frequency of mode 1 is -1600.5, not positive"),
        (CLEAN.replace("3800.25", "0"), "line 2.*not positive"),
        (CLEAN.replace("3800.25", "380i"), "line 2: the value '380i'"),
        (CLEAN + "1 2 2 nan", "line 6: the value 'nan'"),
        (CLEAN + "1 2 2 #N/A", "line 6: the value '#N/A'"),
        (CLEAN + "1 2 2 -1,056", "line 6.*decimal point"),
        (CLEAN + "1 2 2 2", "line 6: the value is missing"),
        (CLEAN + "1 2 5.0", "line 6.*two different indices"),
        (CLEAN + "1 2 2 5.0 0.1", "line 6"),
        (CLEAN + "Total 5.0", "line 6: expected whole indices"),
        ("1,,,1600\n2,,,3800\n1,1,2,\n1,1,1,7\n", "line 3: the value in column 4 is missing"),
        (",i,j,value\n0,1,1,1600.5\n", "first column"),
        ("1 1 1 5.0", "no frequency"),
        ("", "no row"),
    ],
)
def test_a_faulty_table_is_refused_by_line(read, table, message):
    with pytest.raises(InputError, match=message):
        read(table)


@pytest.mark.parametrize(
    ("keys", "above", "message"),
    [
        ("first_index = 1", "", "must state convention"),
        ('convention = "derivatives"', "", "must state first_index"),
        ('first_index = 0\nconvention = "derivatives"', "", "line 2: the index 2 is out of range"),
        ('first_index = 1\nconvention = "derivative"', "", "did you mean 'derivatives'"),
        ('first_index = 1\nconvention = "derivatives"\npotential = "x"', "", "other keys go above"),
        ('first_index = 1\nconvention = "derivatives"', "dimension = 3", "force field of 2 modes"),
    ],
)
def test_nothing_is_guessed(read, keys, above, message):
    with pytest.raises(InputError, match=message):
        read(CLEAN, keys, above)
