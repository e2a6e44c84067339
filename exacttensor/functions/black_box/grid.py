"""A user's function on a product of growing lists of nodes."""

import re
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
import sympy

from exacttensor.arithmetic import FLOAT64, Array, Floating
from exacttensor.arithmetic.conversion import exact_value
from exacttensor.bases.interval import Interval, each_domain, listed_domains
from exacttensor.checks import whole
from exacttensor.errors import InputError
from exacttensor.formulas.pointwise import PointwiseFormula
from exacttensor.formulas.reader import Formula
from exacttensor.formulas.text import to_text
from exacttensor.tensors.cross.calls import BlackBox, Calls
from exacttensor.tensors.cross.convergence import MAX_DIMENSION
from exacttensor.tensors.sweep import Sweep
from exacttensor.tensors.tree_tensor import TreeTensor


def as_text(function: BlackBox | str | sympy.Expr) -> BlackBox | str:
    """Return a sympy expression in x, y, z or in x0, x1, … as a formula, and any other function as it is."""
    if not isinstance(function, sympy.Expr):
        return function
    return to_text(function, lambda symbol: re.sub(r"^x_?(\d+)$", r"x[\1]", str(symbol)))


def read_domains(domain: Any, dimension: int | None, function: BlackBox | str) -> list[Interval]:
    """Return an interval for each variable, from a list of them, or from one and the dimension.

    A formula in x, y and z has its own dimension.
    """
    listed = listed_domains(domain)
    if dimension is None and listed is None:
        dimension = Formula(function).lettered_dimension() if isinstance(function, str) else None
        if dimension is None:
            raise InputError("give a pair of ends for each variable, or one pair and the dimension")
    count = whole(len(listed or ()) if dimension is None else dimension, "dimension", 1, MAX_DIMENSION)
    return each_domain(domain, count, Interval.of)


def read_function(function: BlackBox | str, dimension: int, arithmetic: Floating) -> tuple[BlackBox, str]:
    """Return a function that is given as itself or as a formula, and what a file of its calls is labelled."""
    if isinstance(function, str):
        return PointwiseFormula(function, dimension, arithmetic), f"{function!r} in {dimension} variables"
    return function, f"points of {dimension} variables"


class NodeGrid:
    """Gives the function's values at multi-indices into the nodes of each variable, or at any points."""

    def __init__(self, calls: Calls) -> None:
        self.calls, self.arithmetic = calls, calls.arithmetic

    def use(self, nodes: Sequence[Array]) -> None:
        """Take a list of nodes for each variable, in the working arithmetic."""
        joined = np.concatenate(nodes)
        self._offsets = np.cumsum([0, *map(len, nodes[:-1])])
        self._nodes, self._codes = self.arithmetic.export(joined), self._encode(joined)

    def _encode(self, coordinates: Array) -> Array:
        if self.arithmetic is FLOAT64:
            bits = np.ascontiguousarray(coordinates + 0.0).view(np.uint64)
            return bits ^ (bits >> np.uint64(32))  # short binary fractions differ in their high bits only
        texts = (b"%x %x" % tuple(map(int, exact_value(value))) for value in coordinates.flat)
        digests = b"".join([blake2b(text, digest_size=8).digest() for text in texts])
        return np.frombuffer(digests, "<u8").reshape(coordinates.shape)

    def __call__(self, indices: Array) -> Array:
        places = indices + self._offsets
        return self.calls.at(self._codes.take(places), lambda rows: self._nodes.take(places[rows]))

    def at(self, points: Array) -> Array:
        """Return the values at (n, d) points in the working arithmetic."""
        return self.calls.at(self._encode(points), lambda rows: self.arithmetic.export(points[rows]))


def marginal_squares(tensor: TreeTensor) -> list[Array]:
    """Return, for each variable, the share of the squared norm that each of its indices holds, in float64."""
    tree, arithmetic, squares = tensor.tree, tensor.arithmetic, {}
    cores = tensor.orthogonalised().arrays
    with arithmetic.context():
        sweep = Sweep(tree, cores, arithmetic)
        for leaf in sweep.visit(sorted(tree.leaf)):
            lengths = np.hypot.reduce(np.abs(arithmetic.to_float(sweep.core)), axis=1)
            squares[leaf] = (lengths / (np.hypot.reduce(lengths) or 1)) ** 2
    return [squares[leaf] for leaf in tree.leaf]
