"""Whether monomial assembly accounts for the entries of Hu and Jin's Table 2 that no exact code can give."""

from functools import cache

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array
from exacttensor.arithmetic.pencils import definite_eigh
from exacttensor.bases.assembly import monomial_coefficients
from exacttensor.bases.legendre import DirichletLegendre
from exacttensor.experiments.assemblies import Assembled
from exacttensor.experiments.hu_jin import RUNS
from exacttensor.experiments.precision.diagnose import diagnose
from exacttensor.experiments.precision.minimisers import product_state
from exacttensor.experiments.report import Report
from exacttensor.formulas.symbols import X
from exacttensor.operators.local import IDENTITY, LocalOperator
from exacttensor.tabulation import Table

ORDERS = 200
"""Random orders of summation that are tried."""

FAIR_SHARE = 0.05
"""A published value that fewer orders than this reach is not explained by them."""


def _square_matrix(basis: DirichletLegendre, generator: np.random.Generator | None = None) -> Array:
    """Return ∫ x² φᵢ φⱼ with the polynomials multiplied out in float64, as in the authors' code.

    Their sums run in whatever order a machine's dot product takes. Here both sums, within a coefficient and
    over the powers, run in ascending order or in one drawn from `generator`, so every machine agrees.
    """
    coefficients = monomial_coefficients(basis, basis.cells[0]).rounded(FLOAT64)
    length = coefficients.shape[1]
    order = np.arange if generator is None else generator.permutation
    products = np.zeros((basis.size, basis.size, 2 * length - 1))
    for k in order(length):
        products[..., k : k + length] += coefficients[:, None, k, None] * coefficients
    powers = np.arange(2 * length - 1) + 2
    terms = products * float(basis.domain.end) ** 3 * np.where(powers % 2, 0, 2 / (powers + 1))
    matrix = terms[..., order(len(powers))].cumsum(axis=-1)[..., -1]
    return np.triu(matrix) + np.triu(matrix, 1).T


@cache
def table2_verdict() -> Report:
    """Set the published errors beside the least loss that each float64 assembly allows, and say what follows.

    Every figure is loss/d − 1, the paper's relative error, which for the least loss does not depend on d.
    """
    small, large = (run for run in RUNS if run.table == 2)
    basis = DirichletLegendre(large.size, large.domain)
    gram, stiffness = basis.gram().rounded(FLOAT64), basis.stiffness().rounded(FLOAT64)

    def floor(potential: Array) -> float:
        return float(definite_eigh(stiffness + potential, gram, FLOAT64)[0][0] - 1)

    def by(name: str) -> float:
        return floor(Assembled(name, FLOAT64)(LocalOperator(0, X**2), basis))

    problem = large.problem()
    exact = diagnose(problem, product_state(problem, (basis,) * large.dimension, Assembled("exact", FLOAT64)))
    minimum = float(exact.galerkin_minimum.value / large.dimension - 1)
    rounding = float(exact.rounding_bound) / large.dimension
    published = float(large.published) / large.dimension - 1
    authors = _square_matrix(basis)
    generator = np.random.default_rng(0)
    shuffled = np.array([floor(_square_matrix(basis, generator)) for _ in range(ORDERS)])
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
        "least loss, monomials multiplied out in ascending order": floor(authors),
        f"  the lowest of the paper's {large.steps} Adam steps on it": lowest,
        f"  lowest over {ORDERS} orders of its sums": shuffled.min(),
        "  median": float(np.median(shuffled)),
        "  highest": shuffled.max(),
        "least loss, monomials contracted with the moments": by("monomial"),
    }
    deficit, shift = published - minimum, float(np.median(np.abs(shuffled - minimum)))
    # An optimiser ends above its floor, so the floor must be at most the published value. The authors' order
    # of summation is not known, so that must happen in a fair share of orders, by shifts of the right size.
    reaching = float(np.mean(shuffled <= published))
    accounts = bool(reaching >= FAIR_SHARE and 0.1 < shift / -deficit < 10 and rounding < -deficit)
    verdict = (
        f"Monomial assembly {'accounts' if accounts else 'does NOT account'} for the size and sign of Table 2's "
        f"impossible entries. The one at d = {large.dimension} lies {deficit:+.2e} from the minimum of its space, "
        f"relative. Multiplying out monomials in float64, as the authors do, moves the minimum by a median of "
        f"{shift:.2e} over {ORDERS} orders of summation: {np.mean(shuffled < minimum):.0%} of them lower it, and "
        f"{reaching:.0%} reach the published value. With exact matrices, rounding can move the loss by at most "
        f"{rounding:.1e}. The sign is an accident of the order of operations: the study's own monomial assembly "
        f"moves the minimum by {by('monomial') - minimum:+.2e}."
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
