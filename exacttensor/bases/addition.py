"""The basis that holds the sums of the functions of two bases, and their exact coefficients in it."""

from contextlib import suppress
from functools import lru_cache
from typing import TypeAlias

from exacttensor.arithmetic.precision import isolated
from exacttensor.bases.basis import Basis
from exacttensor.bases.cell_basis import CellBasis, coefficients_in
from exacttensor.bases.cells.products import can_multiply, on_common_cells
from exacttensor.bases.exact.blocks import scattered
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.bases.families.indicator import Indicator
from exacttensor.bases.interval import Levels
from exacttensor.bases.joined import Joined
from exacttensor.bases.legendre import Legendre
from exacttensor.bases.multiplication import frame_of
from exacttensor.errors import InputError, MismatchError
from exacttensor.formulas.symbols import X

Common: TypeAlias = tuple[Basis, ExactMatrix, ExactMatrix]


@isolated
@lru_cache(maxsize=128)
def common_basis(left: Basis, right: Basis) -> Common:
    """Return a basis, and for each of the two the matrix that takes coefficients to it, exactly.

    One family gives its larger size, and polynomials give Legendre's, cell by cell. Any other pair is joined.
    """
    if left.domain != right.domain:
        raise MismatchError(f"the bases live on different domains, {left.domain} and {right.domain}")
    if found := _merged(left, right):
        return found
    lefts, rights = (basis.parts if isinstance(basis, Joined) else (basis,) for basis in (left, right))
    parts: list[Basis] = []
    homes: list[tuple[int, ExactMatrix]] = []  # the part that holds each basis so far, and the way there
    for basis in (*lefts, *rights):
        merges = ((place, found) for place, part in enumerate(parts) if (found := _merged(part, basis)))
        identity = ExactMatrix.identity(basis.size)
        place, (part, old, new) = next(merges, (len(parts), (basis, identity, identity)))
        parts[place : place + 1] = [part]
        homes = [*((home, old @ way if home == place else way) for home, way in homes), (place, new)]
    starts = [sum(part.size for part in parts[:place]) for place in range(len(parts) + 1)]

    def gathered(own: list[tuple[int, ExactMatrix]]) -> ExactMatrix:
        blocks, column = [], 0
        for home, way in own:
            blocks.append((way, range(starts[home], starts[home + 1]), range(column, column + way.shape[1])))
            column += way.shape[1]
        return scattered(blocks, (starts[-1], column))

    return Joined(parts), gathered(homes[: len(lefts)]), gathered(homes[len(lefts) :])


def _merged(left: Basis, right: Basis) -> Common | None:
    """Return `common_basis` where one family holds both bases."""
    if left == right:
        return left, ExactMatrix.identity(left.size), ExactMatrix.identity(left.size)
    with suppress(InputError, MismatchError):
        larger = left if left.size >= right.size else right
        return larger, left.embedding(larger), right.embedding(larger)
    if not (isinstance(left.raw, CellBasis) and isinstance(right.raw, CellBasis)):
        return None
    lefts, rights = left.raw.cells, right.raw.cells
    pairs = can_multiply([*lefts, *rights]) and on_common_cells(lefts, rights)
    if not pairs or any(one.system is not other.system for one, other in pairs):
        return None
    if not lefts[0].system.is_polynomial and pairs != list(zip(lefts, rights, strict=False)):
        return None  # envelopes that differ have a common one only in a product
    frame = frame_of([max(pair, key=lambda cell: cell.count) for pair in pairs], left.domain)
    first, second = (coefficients_in(frame, list(cells)) for cells in zip(*pairs, strict=True))
    return frame, first @ left.change.T, second @ right.change.T


@lru_cache(maxsize=128)
def constant_basis(basis: Basis) -> Basis:
    """Return a basis that goes well with this one, and whose functions sum to 1."""
    if isinstance(basis.domain, Levels):
        return Indicator(len(basis.domain.points), levels=basis.domain.points)
    if not basis.domain.bounded:
        raise InputError(f"no basis on {basis.domain} holds a constant, which is not square integrable there")
    with suppress(InputError):
        if (first := basis.raw.resized(1)).expression(0, X) == 1:
            return first
    return Legendre(1, basis.domain)
