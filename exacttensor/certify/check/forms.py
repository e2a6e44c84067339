"""Rayleigh–Ritz on given states, with as many guard digits as their enclosures turn out to need.

Theorem (Poincaré). If u₁ … u_K lie in the form domain and are independent, the k-th eigenvalue of the pencil
(⟨uᵢ, Huⱼ⟩, ⟨uᵢ, uⱼ⟩) is at least the k-th level of H. The quotient of a single uₖ is no such bound.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from flint import arb

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array, Balls
from exacttensor.arithmetic.digits.flint import FastDigits
from exacttensor.arithmetic.interface import once_each, once_per_content
from exacttensor.arithmetic.rigorous.limbs import WIDTH
from exacttensor.certify.check import pencil
from exacttensor.certify.check.cp_forms import cp_forms, discretise_shared
from exacttensor.certify.check.domains import outside_operator_domain, require_form_domain
from exacttensor.certify.check.spans import form_in, on_spans
from exacttensor.certify.check.squared_operator import squared
from exacttensor.certify.check.tree_forms import tree_forms
from exacttensor.certify.check.witness import require
from exacttensor.errors import SingularError
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.discrete import between_leaves, discretise
from exacttensor.operators.problem.problem import Problem
from exacttensor.operators.tree_operator import TreeOperator
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.tree import DimensionTree

States: TypeAlias = TreeFunction | CPFunction

_GUARD_BITS = 22
_SPARED_BITS = 12  # that ‖Hu‖² may lose before it is enclosed again
_ATTEMPTS = 5
_FEWEST_LIMBS = 3
_LARGE_PENCIL = 8  # past which float64 eigenvectors are tried first
_MOST_EXTRA_LIMBS = 8  # a tree state that loses more than this to its gauge is orthogonalised


@dataclass(frozen=True, eq=False)
class Ritz:
    """The enclosed pencil of some states and its ascending eigenvalues, found with `count` limbs.

    The aim was `bits` bits, relative to a value's size plus `floor`.
    """

    problem: Problem
    states: States
    operator: TreeOperator
    bits: int
    floor: float
    count: int
    overlap: Array
    energy: Array
    values: list[arb]

    @property
    def balls(self) -> Balls:
        return _balls(self.count)

    @cached_property
    def vectors(self) -> Array:
        """The approximate eigenvectors of the pencil, orthonormal in the overlap."""
        return pencil.eigenpairs(self.energy, self.overlap, self.balls.digits)[1]

    @cached_property
    def forms(self) -> pencil.Forms:
        """The three forms of the Ritz vectors, lowest first, if the states are in the domain of H."""
        obstacle = outside_operator_domain(self.problem, self.states.bases)
        require(obstacle is None, obstacle or "")
        return pencil.Forms(self.overlap, self.energy, self._square()).restricted(self.vectors, self.balls)

    def _square(self) -> Array:
        """Enclose ⟨Huᵢ, Huⱼ⟩, with more limbs if terms cancel in it far more than they did in ⟨uᵢ, Huⱼ⟩."""

        def enclosed(count: int) -> Array:
            states, balls = self.states, _balls(count)
            if isinstance(states, CPFunction):
                return cp_forms(squared(self.operator, states.bases, balls), _arrays(states, balls), count)[1]
            spaces, cores = on_spans(self.operator, states.bases, _arrays(states, balls), balls)
            return tree_forms(squared(self.operator, spaces, balls), cores, count)[1]

        square = enclosed(self.count)
        with self.balls.context():
            size = self.overlap.trace() * (max(abs(value.mid()) for value in self.values) + self.floor) ** 2
            extra = _extra_limbs((square.trace().rad() / size).upper(), self.bits - _SPARED_BITS)
        return enclosed(self.count + extra + 1) if extra > 0 else square


def rayleigh_ritz(problem: Problem, states: States, bits: int, accuracy: float | None = None) -> Ritz:
    """Enclose the Ritz values to about `bits` bits, relative to their size or to the kinetic constants.

    If an absolute `accuracy` is given, a radius below that will do.
    """
    require_form_domain(problem, states.bases)
    if isinstance(states, CPFunction) and (states.tensor.outputs > 1 or problem.surface):
        states = states.to_tree(problem.operator().tree if problem.surface else None)
    states = states if problem.surface else _as_product(states)  # a potential that is a tree fixes the tree
    tree = states.tree if isinstance(states, TreeFunction) else DimensionTree.balanced(problem.dimension)
    operator = problem.operator(tree)
    limbs = math.ceil((bits + _GUARD_BITS + math.log2(problem.dimension)) / WIDTH)
    least = count = _FEWEST_LIMBS if accuracy else limbs
    kinetics = {value for (i, j), value in (problem.kinetic_matrix or {}).items() if i == j}
    floor = min(map(float, kinetics), default=2.0**-30) / 1024
    gauged, best = isinstance(states, CPFunction), None

    def missing_limbs(values: list[arb]) -> int:
        slack = floor + arb(accuracy or 0) * 2**bits
        return _extra_limbs(max((value.rad() / (abs(value.mid()) + slack)).upper() for value in values), bits)

    for _ in range(_ATTEMPTS):
        balls, extra = _balls(count), count
        if problem.surface and isinstance(states, TreeFunction):
            overlap, energy = tree_forms(*between_leaves(operator, states, balls), count)
        elif isinstance(states, CPFunction):
            shared, mixings = discretise_shared(operator, states.bases, balls)
            overlap, energy = cp_forms(shared, _arrays(states, balls), count, mixings)
        else:
            overlap, energy = _tree_pencil(operator, states, count)
        for rough in (True, False) if len(overlap) > _LARGE_PENCIL else (False,):
            with balls.context(), suppress(SingularError):
                values = pencil.eigenvalues(energy, overlap, balls, rough)
                best = Ritz(problem, states, operator, bits, floor, count, overlap, energy, values)
                if (extra := missing_limbs(values)) <= 0:
                    return best
        count += extra
        if not gauged and count > least + _MOST_EXTRA_LIMBS and isinstance(states, TreeFunction):
            states, count, gauged = _orthogonalised(states, bits), least, True
    if best is None:
        raise SingularError("the states are zero or linearly dependent, so they give no bounds")
    return best


def _extra_limbs(width: arb, bits: int) -> int:
    """Return how many more limbs bring a relative width down to `bits` bits."""
    return math.ceil((float(width.log()) / math.log(2) + bits) / WIDTH) if 0 < width < math.inf else 0


def _as_product(states: States) -> States:
    """Return a tree function of rank one as a CP function, whose equal factors are contracted only once."""
    if isinstance(states, CPFunction) or max(states.tensor.ranks) > 1:
        return states
    tensor = states.tensor
    if any(not tensor.arithmetic.sign(core).any() for core in tensor.arrays if core.ndim > 2):
        return states
    distinct: dict[bytes, Array] = {}
    factors = once_per_content(
        lambda leaf: distinct.setdefault(tensor.arithmetic.pack(leaf).tobytes(), leaf),
        [tensor.arrays[node] for node in tensor.tree.leaf],
    )
    return CPFunction(CPTensor(factors, tensor.arithmetic), states.bases)


def _balls(count: int) -> Balls:
    return Balls(math.ceil(count * WIDTH * math.log10(2)))


def _tree_pencil(operator: TreeOperator, states: TreeFunction, count: int) -> Array:
    balls = _balls(count)
    spaces, cores = on_spans(operator, states.bases, _arrays(states, balls), balls)
    discrete = discretise(operator, spaces, balls, lambda local, space: form_in(local.matrix, space, balls))
    return tree_forms(discrete, cores, count)


def _arrays(states: States, balls: Arithmetic) -> Sequence[Array]:
    """Return the cores or factors, in float64 or else as exact balls."""
    tensor = states.tensor
    if tensor.arithmetic == FLOAT64:
        return tensor.arrays
    return once_each(lambda array: balls.array(tensor.arithmetic.settle(array)), tensor.arrays)


def _orthogonalised(states: TreeFunction, bits: int) -> TreeFunction:
    """Return the states in isometric cores. They move by rounding, and any states give upper bounds."""
    exact = states.arithmetic != FLOAT64 or bits > FLOAT64.bits
    arithmetic = FastDigits(math.ceil(bits * math.log10(2)) + 5) if exact else FLOAT64
    function = states.astype(arithmetic).orthonormal()
    return TreeFunction(function.tensor.orthogonalised(), function.bases)
