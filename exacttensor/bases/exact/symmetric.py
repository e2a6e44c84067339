"""Symmetric tensors of integrals, such as ∫ φᵢ φⱼ φₖ dx, held once for each set of indices."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations_with_replacement, permutations, product

import numpy as np
import sympy
from flint import arb

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.arithmetic.printing import PrintsInFull
from exacttensor.bases.exact.blocks import kronecker
from exacttensor.bases.exact.matrix import ExactMatrix, position
from exacttensor.bases.parameters import Exact, Symbols, Values
from exacttensor.errors import InputError

Indices = tuple[int, ...]

_SHOWN = 12


def ascending(size: int, length: int) -> list[Indices]:
    """Return every tuple i ≤ j ≤ … of indices below `size`, in lexicographic order."""
    return list(combinations_with_replacement(range(size), length))


@dataclass(frozen=True, eq=False, repr=False)
class ExactTensor(PrintsInFull):
    """A symmetric tensor of any precision. It takes `[i, j, k]`, compares by value, and is stored sparse.

    The rows of `unfolding` belong to the ascending tuples of the first `split` indices, and its columns to
    those of the others.
    """

    size: int
    ndim: int
    split: int
    unfolding: ExactMatrix

    @property
    def shape(self) -> Indices:
        return (self.size,) * self.ndim

    @property
    def parameters(self) -> Symbols:
        """The free symbols of the entries."""
        return self.unfolding.parameters

    @cached_property
    def _tuples(self) -> tuple[list[Indices], list[Indices]]:
        return ascending(self.size, self.split), ascending(self.size, self.ndim - self.split)

    @cached_property
    def _places(self) -> list[Array]:
        """For the rows and for the columns, the place of each tuple of indices, in any order."""
        tables = []
        for tuples in self._tuples:
            indices = np.array(tuples).T
            tables.append(np.empty((self.size,) * len(indices), dtype=int))
            for reordered in permutations(indices):
                tables[-1][reordered] = range(len(tuples))
        return tables

    def __getitem__(self, indices: Indices) -> sympy.Expr | arb:
        if not isinstance(indices, tuple) or len(indices) != self.ndim:
            raise InputError(f"a tensor of shape {self.shape} takes {self.ndim} indices, not {indices!r}")
        places = tuple(position(index, self.size) for index in indices)
        rows, columns = self._places
        return self.unfolding.entry(int(rows[places[: self.split]]), int(columns[places[self.split :]]))

    __iter__ = None

    def nonzero(self) -> dict[Indices, sympy.Expr | arb]:
        """Return the entries with ascending indices that are not known to be zero."""
        return {indices: self.unfolding.entry(i, j) for indices, i, j in self.support()}

    def support(self) -> list[tuple[Indices, int, int]]:
        """Return the ascending indices of each entry that may not be zero, with its place in the unfolding."""
        heads, tails = self._tuples
        return [
            (heads[i] + tails[j], i, j) for i, j in self.unfolding.support() if heads[i][-1] <= tails[j][0]
        ]

    def rounded(self, arithmetic: Arithmetic | None = None, *, digits: int | None = None) -> Array:
        """Return the dense array of `shape`, each entry rounded once; in `Balls`, an enclosure of it."""
        rows, columns = self._places
        return self.unfolding.rounded(arithmetic, digits=digits)[rows][..., columns]

    def to_sympy(self) -> sympy.ImmutableSparseNDimArray:
        """Return the closed form as a sparse sympy array."""
        self.unfolding.closed_form()
        entries = {
            order: value for indices, value in self.nonzero().items() for order in permutations(indices)
        }
        return sympy.ImmutableSparseNDimArray(entries, self.shape)

    def subs(self, *values: Values, **by_name: Exact) -> "ExactTensor":
        """Return the tensor with values for parameters."""
        return replace(self, unfolding=self.unfolding.subs(*values, **by_name))

    def changed(self, change: ExactMatrix) -> "ExactTensor":
        """Return the tensor with a square matrix applied to every index."""

        def power(side: int) -> ExactMatrix:
            tuples, places = self._tuples[side], self._places[side]
            every = {
                indices: place for place, indices in enumerate(product(range(self.size), repeat=places.ndim))
            }
            kept = ExactMatrix.selection([every[indices] for indices in tuples], places.size)
            whole = reduce(kronecker, [change] * places.ndim)
            return kept @ whole @ ExactMatrix.selection(places.ravel().tolist(), len(tuples))

        return replace(self, unfolding=power(0) @ self.unfolding @ power(1).T)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ExactTensor):
            return NotImplemented
        if self.shape != other.shape:
            return False
        return (
            self.unfolding == other.unfolding
            if self.split == other.split
            else self.nonzero() == other.nonzero()
        )

    def __hash__(self) -> int:
        return hash(self.shape)

    def __repr__(self) -> str:
        support = self.support()
        lines = [f"{list(indices)}  {self.unfolding.entry(i, j)}" for indices, i, j in support[:_SHOWN]]
        heading = f"Symmetric tensor of shape {self.shape}; {len(support):,} entries with ascending indices"
        return "\n".join([heading, *lines, *["⋮"] * (len(support) > _SHOWN)])
