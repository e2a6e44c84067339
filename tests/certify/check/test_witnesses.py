"""A witness is data that nobody believes: whatever is done to it, the checker proves nothing false."""

import ast
import copy
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import sympy
from flint import arb

import exacttensor as et
from exacttensor import Problem
from exacttensor.arithmetic import Balls
from exacttensor.bases.families.fourier import Fourier
from exacttensor.bases.families.hermite import Hermite
from exacttensor.bases.legendre import DirichletLegendre
from exacttensor.certify.check import pencil
from exacttensor.certify.check.bounds import Proof
from exacttensor.certify.check.convexity import ConvexGap
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.check.normal_modes import NormalModes
from exacttensor.certify.check.pieces import (
    Cluster,
    CrossDerivatives,
    Power,
    Product,
    Ridge,
    Square,
    Young,
    ZeroPoint,
)
from exacttensor.certify.check.splitting import Splitting, remainder
from exacttensor.certify.check.witness import Best, UnprovedError
from exacttensor.certify.search.boxes import box_witnesses
from exacttensor.certify.search.families import separable_witness
from exacttensor.certify.search.pairs import pairs_witness
from exacttensor.certify.search.shared_kinetic import Sharing
from exacttensor.certify.search.young import comparisons
from exacttensor.certify.witness_records import MALFORMED, from_entries, to_entries
from exacttensor.formulas.symbols import X
from exacttensor.operators.problem.problem import Term
from tests.certify.states import collocation_levels, floors

HERMITE, CIRCLE = Hermite(12, "3/4").orthonormal(), (0, "2*pi")
ONE, HALF = sympy.S.One, sympy.S.Half


def by_comparison(operator):
    bases = [HERMITE] * len(operator)
    return Best(
        tuple(
            Splitting(p, separable_witness(below, bases, 2, 6, 0))
            for p, below in comparisons(operator, bases)
        )
    )


CASES = {
    "one variable": (
        Problem(1, "line", potential="x^4 - 2*x^2"),
        lambda h: separable_witness(h, [HERMITE], 2, 8, 0),
    ),
    "singular end": (
        Problem(1, (0, 3), potential="x - 1/x"),
        lambda h: separable_witness(h, [DirichletLegendre(10, (0, 3))], 2, 8, 0),
    ),
    "Young": (Problem(2, "line", potential="x^2 + y^2 + x*y/4 + x^3*y/8 + (x^6 + y^6)/9"), by_comparison),
    "valleys": (Problem(2, "line", potential="x^2*y^2"), by_comparison),
    "sharing": (
        Problem(2, "line", potential="x^2 + y^2 + (x - y/2)^4/5"),
        lambda h: ConvexGap(
            (Ridge((0, 1), (ONE, -HALF), X**4 / 5),), Sharing.of(h, [HERMITE] * 2, 2.2).witness()
        ),
    ),
    "box": (
        Problem(2, "line", potential="(x^2 - 2)^2 + (y - x/2)^2"),
        lambda h: next(box_witnesses(h, [(-3, 3), (-4, 4)], [(64, 40)], 3.0, 2)),
    ),
    "pairs": (
        Problem(
            3, CIRCLE, "periodic", potential="-2*(cos(x) + cos(y) + cos(z)) - cos(x - y)/2 - cos(y - z)/2"
        ),
        lambda h: pairs_witness(h, [Fourier(9, CIRCLE).orthonormal()] * 3, 2),
    ),
}


@cache
def case(name):
    problem, find = CASES[name]
    levels = collocation_levels(
        problem, 2, 200 if problem.dimension == 1 else 40, 9.0 if name == "valleys" else 6.0
    )
    return problem, to_entries(find(Hamiltonian.of(problem))), levels + 1e-3


def tampered(entries, rng):
    """Return the entries with one number, formula, reference or list changed."""
    entries = copy.deepcopy(entries)
    places, pending = [], [(entry, key) for entry in entries for key in entry if key not in ("type", "basis")]
    while pending:
        holder, key = pending.pop()
        places.append((holder, key))
        pending += (
            [(holder[key], n) for n in range(len(holder[key]))] if isinstance(holder[key], list) else []
        )
    holder, key = places[rng.integers(len(places))]
    value, factor = holder[key], float(rng.choice([-1, 0, 0.5, 0.9, 1.1, 2, 8]))
    if key == "formula":
        holder[key] = rng.choice(
            [f"({value})*({factor})", f"{value} + ({factor})", f"{value} - x^2/8", "sqrt(x)"]
        )
    elif isinstance(value, np.ndarray):
        holder[key] = value * factor if rng.random() < 0.5 else rng.permutation(value, axis=-1)[..., ::2]
    elif isinstance(value, str):
        holder[key] = (float.fromhex(value) * factor + rng.choice([0, 0.5])).hex()
    elif isinstance(value, dict):
        holder[key] = {"entry": int(rng.integers(value["entry"] + 1))}
    elif isinstance(value, list):
        holder[key] = [value[1:], value[::-1], value + value[:1]][rng.integers(3)]
    else:
        holder[key] = int(rng.choice([-1, 0, 1, 2, 3, 12]))
    return entries


@pytest.mark.parametrize("name", CASES)
def test_a_tampered_witness_fails_or_gives_a_true_bound(name):
    problem, entries, levels = case(name)
    honest = floors(from_entries(entries), problem, 2)
    assert levels[0] - 0.8 < honest[0] < levels[0]
    rng, changed = np.random.default_rng(0), 0
    for _ in range(8 if name == "pairs" else 30):
        try:
            bounds = floors(from_entries(tampered(entries, rng)), problem, 2)
        except MALFORMED:
            continue
        assert bounds[0] <= levels[0] and bounds[1] <= levels[1]
        changed += bounds != honest
    assert changed


@pytest.mark.parametrize("name", CASES)
def test_a_witness_for_another_problem_proves_nothing_false(name):
    problem, entries, _ = case(name)
    other = problem.replace(potential=f"({problem.potential})*0.8 - 3*exp(-4*(x - 1)^2)", kinetic=0.9)
    levels = collocation_levels(other, 2, 200 if problem.dimension == 1 else 40) + 1e-3
    assert all(
        bound <= level for bound, level in zip(floors(from_entries(entries), other, 2), levels, strict=True)
    )


XY = Term(ONE, ((0, X), (1, X)))
FREE_END = Problem(2, ["half-line", "line"], "neumann", potential="x^2 + y^2 + x^2*y^2")


@pytest.mark.parametrize(
    ("piece", "problem"),
    [
        (Square(-ONE, (Term(ONE, ((0, X),)),)), None),
        (Square(ONE, (Term(ONE, ((0, sympy.sqrt(X)),)),)), None),
        (Square(ONE, (Term(ONE, ((-1, X),)),)), None),
        (Square(ONE, (Term(ONE, ((0, X),)), Term(-ONE, ((0, X),)))), None),
        (Young(XY, (Power(0, 2, HALF, HALF), Power(1, 2, HALF, HALF * 99 / 100)), ONE * 0), None),
        (Young(XY, (Power(0, 4, HALF, HALF), Power(1, 4, HALF, HALF)), ONE * 0), None),
        (Young(XY, (Power(0, 3, ONE / 3, ONE), Power(1, 2, HALF, ONE)), ONE), None),
        (Young(XY, (Power(0, 2, HALF, ONE),), ONE), None),
        (Product((0, X**2), (1, X)), None),
        (ZeroPoint(0, 1, HALF, ONE), FREE_END),
        (ZeroPoint(0, 1, 2 * ONE, ONE), None),
        (ZeroPoint(0, 1, -HALF, -ONE), None),
        (Ridge((0,), (ONE,), X**2, HALF, np.array([1.0, 0.0]), case), FREE_END),
        (Ridge((0, 1), (ONE, ONE), X**3), None),
        (Cluster((0, 1), (-HALF, HALF), (), NormalModes()), None),
        (CrossDerivatives((ONE * 11 / 10, HALF)), None),
    ],
)
def test_a_piece_that_may_be_negative_is_refused(piece, problem):
    with pytest.raises(UnprovedError):
        remainder(Hamiltonian.of(problem or Problem(2, "line", potential="x^2 + y^2 + x*y")), (piece,))


@pytest.mark.parametrize(
    "potential", ["x^2 + y^4 - y^2", "x^2 + y^2 - abs(y)", "x^2 + y^2 + x*y", "x^2 + y^2 - (x - y)^4"]
)
def test_a_potential_that_is_not_proved_convex_gets_no_gap(potential):
    bonds = (Ridge((0, 1), (ONE, -ONE), -(X**4)),) * ("(x - y)" in potential)
    problem = Problem(2, "line", potential=potential)
    with pytest.raises(UnprovedError), Balls(20).context():
        ConvexGap(bonds, Best()).levels(Hamiltonian.of(problem), 2, Balls(20))


def test_an_estimate_is_no_gap():
    forms = pencil.Forms(*(np.array([[arb(value)]]) for value in (1, 1, 2)))
    with pytest.raises(TypeError, match="proved"):
        pencil.sharpened((arb(0), arb(3)), forms, Balls(20))


def test_only_the_checker_makes_proved_quantities():
    package = Path(et.__file__).parent / "certify"
    for path in {*package.rglob("*.py")} - {*package.glob("check/*.py")}:
        calls = (
            ast.unparse(node.func)
            for node in ast.walk(ast.parse(path.read_text("utf-8")))
            if isinstance(node, ast.Call)
        )
        assert not {"Levels", "Levels.of", "Forms", "pencil.Forms"}.intersection(calls), path


@pytest.fixture(scope="module")
def result():
    return et.solve(Problem(2, "line", potential="(x^2 - 2)^2 + (y - x/2)^2"), size=12, rank=4)


def test_verify_loads_no_search(result, tmp_path):
    result.save(tmp_path / "result.npz")
    program = "import sys, exacttensor as et; assert et.verify(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", program, tmp_path / "result.npz"], capture_output=True, text=True, check=True
    )
    assert "certify.check" in modules.stdout and "certify.search" not in modules.stdout


def test_a_claim_fails_with_a_witness_that_proves_nothing_and_holds_with_none(result):
    def having(witness):
        return replace(result, certificate=replace(result.certificate, witness=witness))

    for witness in (Proof(Best()), Proof(Splitting((3,), NormalModes()))):
        assert "none is proved" in et.verify(having(witness)).failures[0]
    assert et.verify(having(None))
