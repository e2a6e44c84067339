import socket
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest

import exacttensor as et
from exacttensor.errors import InputError
from exacttensor.experiments.precision import sweep
from exacttensor.experiments.precision.published import table2_verdict
from exacttensor.storage.cache import cache_folder

SMALL = {"sizes": [6, 8], "digits": [6, None], "assemblies": ["gauss", "monomial"], "dimensions": 3}


def error(row):
    return Fraction(row["loss"]) - Fraction(row["galerkin_minimum"] or row["estimates"]["galerkin_minimum"])


def test_monomial_assembly_breaks_down_and_more_digits_cure_it():
    broken, cured = et.study(sizes=30, digits=["float64", 22], assemblies="monomial", workers=1).rows
    assert (broken["below_minimum"], broken["below_true"], broken["cause"]) == (True, True, "assembly")
    assert (
        Fraction(broken["loss"]) < 0 < Fraction(broken["galerkin_minimum"]) < Fraction(broken["upper_bound"])
    )
    assert abs(error(cured)) < 1e-9
    assert 16 < broken["digits_needed"] <= 22


def test_exact_assembly_stays_within_the_rounding_bound():
    rows = et.study(sizes=[22, 24, 26, 28, 30], dimensions=[2, 512], workers=1).rows
    assert rows[0]["galerkin_minimum"].startswith("2.00000008067809985132")
    for row in rows:
        assert abs(error(row)) <= Fraction(row["rounding_bound"])
        assert Fraction(row["upper_bound"]) >= Fraction(row["galerkin_minimum"])
        assert row["below_minimum"] == (error(row) < 0)
    assert max(float(row["rounding_bound"]) for row in rows) < 1000 * max(abs(error(row)) for row in rows)


def test_rounding_in_the_contraction_grows_with_the_dimension():
    rows = et.study(sizes=range(5, 13, 2), digits=6, dimensions=[2, 200], workers=1).rows
    shares = [float(row["parts"]["contraction"]) / row["dimension"] for row in rows]
    assert max(map(abs, shares[4:])) > 3 * max(map(abs, shares[:4]))
    assert rows[shares.index(min(shares))]["cause"] == "contraction"


@pytest.mark.parametrize("assembly", ["exact", "gauss", "monomial", "monomial-all"])
def test_the_estimated_digits_suffice_and_are_within_three_of_the_least(assembly):
    problem = et.Problem(4, (-3, 4), potential="sum(x[i]^4/3 + x[i] for i in range(d))")
    needed = et.digits_needed(problem, 13, 1e-9, assembly)
    *fewer, enough = et.study(problem, 13, [needed - 4, needed], assembly, workers=1).rows
    allowed = 1e-9 * abs(float(enough["galerkin_minimum"]))
    assert abs(error(enough)) <= allowed < abs(error(fewer[0]))


def test_table_two_is_accounted_for_by_monomial_assembly_and_not_by_rounding():
    (row,) = table2_verdict().rows
    assert row["deficit"] == pytest.approx(512.0000063370244 / 512 - 1.0000000403390499, rel=1e-6)
    assert 1e-8 < row["shift"] < 1e-7
    assert row["rounding_bound"] < 1e-11
    assert row["accounts"] and 0.5 < row["reaching"] < 1


def test_adam_and_coupled_problems_give_a_history_above_the_minimum():
    coupled = et.Problem(2, (-4, 4), potential="x[0]^2 + x[1]^2 + x[0]*x[1]")
    for found in (et.study(sizes=8, steps=50), et.study(coupled, 8, rank=3)):
        ((row, history),) = found.outcomes
        assert history[0] > history[-1] == pytest.approx(float(error(row)), abs=1e-9)
        assert min(history) > 0
    assert error(row) < 1e-3
    assert (row["galerkin_minimum"], row["below_minimum"]) == (None, False)


def test_a_diverged_or_failed_cell_is_a_row_that_says_so():
    (diverged,) = et.study(sizes=20, digits=4, assemblies="monomial-all").rows
    assert (diverged["status"], diverged["loss"], diverged["below_minimum"]) == ("diverged", None, None)
    found = et.study(et.Problem(1, (0, 1), "periodic"), 3, assemblies=["monomial-all", "exact"], workers=1)
    assert [row["status"] for row in found.rows] == ["failed", "ok"]
    assert "failed: a fourier basis has no expansion in monomials" in repr(found)


@pytest.fixture(scope="module")
def serial_rows():
    return et.study(**SMALL, workers=1).rows


def test_rows_are_identical_from_processes_and_threads(serial_rows):
    assert et.study(**SMALL, workers=2).rows == serial_rows
    with ThreadPoolExecutor(3) as threads:
        assert et.study(**SMALL, executor=threads).rows == serial_rows


def test_rows_are_identical_from_a_dask_cluster(serial_rows):
    distributed = pytest.importorskip("distributed")
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **loopback) as cluster:
        assert et.study(**SMALL, scheduler=cluster.scheduler_address).rows == serial_rows


def test_an_absent_scheduler_is_named(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("exacttensor.workers.CONNECT_SECONDS", 0.1)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="cannot reach a Dask scheduler"):
            et.study(sizes=4, scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")


@pytest.mark.parametrize("named", [False, True])
def test_a_killed_sweep_resumes(serial_rows, named, tmp_path, monkeypatch):
    monkeypatch.setenv("EXACTTENSOR_CACHE", str(tmp_path))
    folder = tmp_path / "kept" if named else cache_folder() / "study"
    options = {**SMALL, "workers": 1, "checkpoint": folder if named else None}
    real, calls = sweep.run_cell, []

    def interrupted_once(cell):
        calls.append(cell)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return real(cell)

    monkeypatch.setattr(sweep, "run_cell", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        et.study(**options)
    next(folder.iterdir()).write_bytes(b"damaged")
    assert et.study(**options).rows == serial_rows
    assert len(calls) == 6 + 3 + 1
    assert len(list(folder.iterdir())) == (8 if named else 0)
