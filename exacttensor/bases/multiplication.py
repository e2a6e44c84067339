"""The basis that holds the products of the functions of two bases, and their exact coefficients in it."""

from dataclasses import replace
from functools import lru_cache
from itertools import product

import sympy

from exacttensor.arithmetic.precision import isolated
from exacttensor.bases.basis import Basis
from exacttensor.bases.cell_basis import CellBasis, changed_cells, coefficients_in
from exacttensor.bases.cells.cell import Cell
from exacttensor.bases.cells.products import can_multiply, multiplied, on_common_cells
from exacttensor.bases.cells.trigonometric import COSINES, FULL, SINES
from exacttensor.bases.exact.blocks import kronecker
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.bases.families.fourier import Cosine, Fourier, Sine
from exacttensor.bases.families.hermite import HERMITE, Hermite
from exacttensor.bases.families.indicator import Indicator
from exacttensor.bases.families.laguerre import LAGUERRE, Laguerre
from exacttensor.bases.families.mapped import Mapped
from exacttensor.bases.families.piecewise import PiecewiseLegendre
from exacttensor.bases.interval import Interval
from exacttensor.bases.joined import Multiplied
from exacttensor.bases.legendre import LEGENDRE, Legendre
from exacttensor.errors import MismatchError


@isolated
@lru_cache(maxsize=128)
def multiplication(left: Basis, right: Basis) -> tuple[Basis, ExactMatrix]:
    """Return a basis χ and the matrix C with φᵢ ψⱼ = Σₖ C[k, i · right.size + j] χₖ, exactly.

    Polynomials give Legendre's, cell by cell; sines and cosines give sines and cosines; Hermite and Laguerre
    functions give narrower ones. These bases are orthogonal. Any other pair gives the products themselves.
    """
    if left.domain != right.domain:
        raise MismatchError(f"the bases live on different domains, {left.domain} and {right.domain}")
    pairs = list(product(range(left.size), range(right.size)))
    if isinstance(left, Indicator) and isinstance(right, Indicator):
        target = left.resized(min(left.size, right.size))
        return target, ExactMatrix.selection([k * right.size + k for k in range(target.size)], len(pairs))
    lefts, rights = changed_cells(left), changed_cells(right)
    if lefts and rights and can_multiply([*lefts, *rights]) and (common := on_common_cells(lefts, rights)):
        cells = [multiplied(a, b, pairs) for a, b in common]
        frame = frame_of(cells, left.domain)
        return frame, coefficients_in(frame, cells)
    if not (lefts and rights) and (left.raw, right.raw) != (left, right):
        raw, matrix = multiplication(left.raw, right.raw)
        return raw, matrix @ kronecker(left.change, right.change).T
    if isinstance(left, Mapped) and isinstance(right, Mapped) and left.multiplies_with(right):
        inner, matrix = multiplication(left.parent, right.parent)
        return replace(left, parent=inner), matrix
    if rights and all(cell.system.is_polynomial for cell in rights):
        # The first factor goes into the weight, where a polynomial keeps the integrals exact.
        swapped = ExactMatrix.selection([j * left.size + i for i, j in pairs], len(pairs)).T
        return Multiplied((right, left)), swapped
    return Multiplied((left, right)), ExactMatrix.identity(len(pairs))


def frame_of(cells: list[Cell], domain: Interval) -> CellBasis:
    """Return the basis of the reference functions that the cells use."""
    first, count = cells[0], max(cell.count for cell in cells)
    scale = next((cell.jacobian for cell in cells if cell.system is LAGUERRE), sympy.S.One)
    if len(cells) > 1:
        return PiecewiseLegendre(
            count * len(cells), domain, [cell.ends[0] for cell in cells[1:]], scale=scale
        )
    if first.system is HERMITE:
        return Hermite(count, first.scale, first.origin)
    if first.system is LAGUERRE:
        return Laguerre(count, domain, scale)
    return {LEGENDRE: Legendre, FULL: Fourier, SINES: Sine, COSINES: Cosine}[first.system](count, domain)
