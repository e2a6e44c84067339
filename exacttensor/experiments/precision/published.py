"""Whether monomial assembly accounts for the entries of Hu and Jin's Table 2 that no exact code can give."""

from functools import cache

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array
from exacttensor.bases.assembly import monomial_coefficients
from exacttensor.bases.legendre import DirichletLegendre
from exacttensor.certify.pencil import eigenpairs
from exacttensor.experiments.hu_jin import RUNS
from exacttensor.experiments.precision.diagnose import diagnose
from exacttensor.experiments.precision.matrices import Assembled
from exacttensor.experiments.precision.minimisers import product_state
from exacttensor.experiments.report import Report
from exacttensor.formulas.symbols import X
from exacttensor.operators.local import IDENTITY, LocalOperator
from exacttensor.tabulation import Table

ORDERS = 200
"""Random orders of summation that are tried."""


def _terms(basis: DirichletLegendre) -> Array:
    """Return the terms (size, size, powers) of ∫ x² φᵢ φⱼ, with the polynomials multiplied out in float64.

    This is the order of operations in the authors' code; `assemble` contracts the same numbers in another.
    """
    coefficients = monomial_coefficients(basis, basis.cells[0]).rounded(FLOAT64)
    weight = [0, 0, float(basis.domain.end) ** 3]
    upper = np.triu_indices(basis.size)
    products = [
        np.convolve(weight, np.convolve(coefficients[i], coefficients[j]))
        for i, j in zip(*upper, strict=True)
    ]
    powers = np.arange(len(products[0]))
    terms = np.empty((basis.size, basis.size, len(powers)))
    terms[upper] = terms[upper[::-1]] = np.array(products) * np.where(powers % 2, 0, 2 / (powers + 1))
    return terms


@cache
def table2_verdict() -> Report:
    """Set the published errors beside the least loss that each float64 assembly allows, and say what follows.

    Every figure is loss/d − 1, the paper's relative error, which for the least loss does not depend on d.
    """
    small, large = (run for run in RUNS if run.table == 2)
    basis = DirichletLegendre(large.size, large.domain)
    gram, stiffness, terms = basis.gram().rounded(FLOAT64), basis.stiffness().rounded(FLOAT64), _terms(basis)

    def floor(potential: Array) -> float:
        return float(eigenpairs(stiffness + potential, gram, None)[0][0] - 1)

    def by(name: str) -> float:
        return floor(Assembled(name, FLOAT64)(LocalOperator(0, X**2), basis))

    problem = large.problem()
    exact = diagnose(problem, product_state(problem, (basis,) * large.dimension, Assembled("exact", FLOAT64)))
    minimum = float(exact.galerkin_minimum.value / large.dimension - 1)
    rounding = float(exact.rounding_bound) / large.dimension
    published = float(large.published) / large.dimension - 1
    authors = terms.sum(axis=-1)
    generator = np.random.default_rng(0)
    shuffled = np.array(
        [floor(terms[..., generator.permutation(terms.shape[-1])].cumsum(-1)[..., -1]) for _ in range(ORDERS)]
    )
    trained = large.train(
        one_copy=True, assemble=lambda local, _: gram if local == IDENTITY else stiffness + authors
    )
    lowest = min(trained.history) / large.dimension - 1
    figures = {
        f"published, d = {large.dimension}": published,
        f"published as the error at d = {small.dimension}": float(small.published_error),
        "exact minimum of the space": minimum,
        "least loss, exact matrices": by("exact"),
        "least loss, Gauss quadrature": by("gauss"),
        "least loss, monomials multiplied out as the authors do": floor(authors),
        f"  the lowest of the paper's {large.steps} Adam steps on it": lowest,
        f"  lowest over {ORDERS} orders of its sums": shuffled.min(),
        "  median": float(np.median(shuffled)),
        "  highest": shuffled.max(),
        "least loss, monomials contracted with the moments": by("monomial"),
    }
    deficit, shift = published - minimum, floor(authors) - minimum
    # An optimiser ends above its floor, so the floor must be at most the published value; and near it.
    accounts = bool(10 * deficit < shift <= deficit and rounding < -deficit)
    reaching = float(np.mean(shuffled <= published))
    verdict = (
        f"Monomial assembly {'accounts' if accounts else 'does NOT account'} for the size and sign of Table 2's "
        f"impossible entries. The one at d = {large.dimension} lies {deficit:+.2e} from the minimum of its space, "
        f"relative; multiplying out monomials in float64, as the authors do, moves the minimum by {shift:+.2e}, "
        f"while with exact matrices rounding can move the loss by at most {rounding:.1e}. The sign is an accident "
        f"of the order of operations: {reaching:.0%} of {ORDERS} orders of summation reach the published value, "
        f"and the study's own monomial assembly moves the minimum by {by('monomial') - minimum:+.2e}."
    )
    lines = [(name, f"{value:+.3e}", f"{value - minimum:+.2e}") for name, value in figures.items()]
    table = Table(
        ("", "loss/d - 1", "from the minimum"), lines, f"Table 2's oscillator at size {basis.size}, float64"
    )
    row = {
        "accounts": accounts,
        "deficit": deficit,
        "shift": shift,
        "rounding_bound": rounding,
        "reaching": reaching,
    }
    return Report("table2-cause", [row], [table], [verdict])
