"""The right-hand side of a linear equation, as a tree function with enclosed coefficients."""

from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import product
from math import prod

import numpy as np
import sympy

from exacttensor.arithmetic import Array, Balls
from exacttensor.bases.basis import Basis
from exacttensor.bases.families.custom import CustomBasis
from exacttensor.bases.families.indicator import Indicator
from exacttensor.bases.interval import Interval, Levels
from exacttensor.bases.joined import Joined
from exacttensor.formulas.symbols import X
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.factors import slope
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.operator import Operator
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor


@dataclass(frozen=True, eq=False)
class Source:
    """The function that `formula` makes of the constant 1, plus `multiple` times `function`, on `domains`."""

    domains: tuple[Interval, ...]
    formula: Operator
    function: TreeFunction | None = None
    multiple: sympy.Rational = sympy.S.One

    def on(self, tree: DimensionTree, balls: Balls) -> TreeFunction | None:
        """Return the source on a tree, which must be that of `function`; None if it is zero as written."""
        stated = _image_of_one(self, tree, balls)
        if self.function is None:
            return stated
        given = self.function.astype(balls)
        given = given if self.multiple == 1 else given * self.multiple
        return given if stated is None else _side_by_side(given, stated)


def _side_by_side(first: TreeFunction, second: TreeFunction) -> TreeFunction:
    """Return a sum on joined bases, whose functions need not be independent."""
    bases, eye = [Joined(pair) for pair in zip(first.bases, second.bases, strict=True)], first.arithmetic.eye
    splits = [np.hsplit(eye(basis.size), [basis.parts[0].size]) for basis in bases]
    upper, lower = (
        one.tensor.apply({j: split[side] for j, split in enumerate(splits)})
        for side, one in enumerate((first, second))
    )
    return TreeFunction(upper + lower, bases)


@lru_cache(maxsize=8)
def _image_of_one(source: Source, tree: DimensionTree, balls: Balls) -> TreeFunction | None:
    """Each channel of the operator that is needed, and that does not annihilate 1, gives one function."""
    operator, applied = source.formula.on(tree), cache(_applied_to_one)
    alive: list[set[int]] = []
    entries = []
    for variable, children, transfers in zip(tree.variable, tree.children, operator.transfers, strict=True):
        kept = [
            one
            for one in transfers
            if all(c in alive[n] for n, c in zip(children, one.children, strict=True))
        ]
        entries.append(kept)
        channels = () if variable is None else enumerate(operator.leaves[variable])
        alive.append({one.channel for one in kept} | {c for c, local in channels if applied(local) != 0})
    if 1 not in alive[-1]:
        return None
    used = {tree.root: [1]}
    for node in reversed(range(len(tree))):
        entries[node] = [one for one in entries[node] if one.channel in used[node]]
        for leg, child in enumerate(tree.children[node]):
            used[child] = sorted({one.children[leg] for one in entries[node]})

    cores, bases, leaf, number = [], {}, cache(_leaf), cache(balls.scalar)
    with balls.context():
        for node, (variable, children) in enumerate(zip(tree.variable, tree.children, strict=True)):
            if variable is not None:
                functions = tuple(applied(operator.leaves[variable][c]) for c in used[node])
                bases[variable], core = leaf(functions, source.domains[variable], balls)
            else:
                legs = [used[neighbour] for neighbour in (*children, node)]
                core = balls.zeros(list(map(len, legs)))
                for channel, below, coefficient in entries[node]:
                    core[tuple(map(list.index, legs, (*below, channel)))] = number(coefficient)
            cores.append(core)
    return TreeFunction(TreeTensor(tree, cores, balls), [bases[j] for j in range(tree.dimension)])


def _applied_to_one(local: LocalOperator) -> sympy.Expr:
    """Of −D p D + (b D + D b)/2 + q there is left b′/2 + q; a matrix leaves the sums of its rows."""
    sums = (sympy.Piecewise((value, sympy.Eq(X, a)), (0, True)) for (a, _), value in local.entries)
    return sympy.Add(local.potential, slope(local.orders.get(1, sympy.S.Zero)) / 2, *sums)


def _leaf(functions: tuple[sympy.Expr, ...], domain: Interval, balls: Balls) -> tuple[Basis, Array]:
    if isinstance(domain, Levels):
        values = [[function.subs(X, level) for function in functions] for level in domain.points]
        return Indicator(len(values), levels=domain.points), balls.array(values)
    return CustomBasis(functions, domain), balls.eye(len(functions))


def as_products(function: TreeFunction, most: int) -> tuple[list[Array], Array] | None:
    """Return factors (size, m) and weights (m,) of a function in balls, or None if that takes m > `most` products.

    Variables with equal factors hold the same array.
    """
    tree, balls, cores = function.tree, function.arithmetic, function.tensor.arrays
    # For each node and channel, its products: a weight, and the path to it as nested (column or children).
    terms: list[list[list[tuple[object, object]]]] = []
    with balls.context():
        for core, children in zip(cores, tree.children, strict=True):
            if core.shape[-1] > most:
                return None
            channels: list[list[tuple[object, object]]] = [[] for _ in range(core.shape[-1])]
            for k, channel in enumerate(channels if not children else ()):
                channel.append((balls.scalar(1), k))
            for *below, k in np.argwhere(~(core == 0).astype(bool)).tolist() if children else ():
                for choice in product(*(terms[child][c] for child, c in zip(children, below, strict=True))):
                    weights, paths = zip(*choice, strict=True)
                    channels[k].append((prod(weights, start=core[*below, k]), paths))
                    if len(channels[k]) > most:
                        return None
            terms.append(channels)
        if not terms[-1][0]:
            return None
        weights, paths = zip(*terms[-1][0], strict=True)
        chosen, factors = {tree.root: paths}, {}
        known: dict[object, Array] = {}
        for node in reversed(range(len(tree))):
            for leg, child in enumerate(tree.children[node]):
                chosen[child] = tuple(path[leg] for path in chosen[node])
            if (variable := tree.variable[node]) is not None:
                factor = cores[node][:, list(chosen[node])]
                factors[variable] = known.setdefault((factor.shape, balls.pack(factor).tobytes()), factor)
        return [factors[j] for j in range(tree.dimension)], balls.ldexp(
            np.array(weights), function.tensor.exponent
        )
