"""Choosing the format, the gauge and the precision in which the checker encloses Ritz values.

No bound rests on these choices: any states give upper bounds, and too few limbs only give wide balls.
"""

import math
from contextlib import suppress
from dataclasses import replace

from flint import arb

from exacttensor.arithmetic import FLOAT64, Array
from exacttensor.arithmetic.digits.flint import FastDigits
from exacttensor.arithmetic.interface import once_per_content
from exacttensor.arithmetic.rigorous.limbs import WIDTH
from exacttensor.certify.check import pencil
from exacttensor.certify.check.domains import require_form_domain
from exacttensor.certify.check.forms import Ritz, States, limbs_for, missing_limbs
from exacttensor.errors import SingularError
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.problem.problem import Problem
from exacttensor.tensors.cp import CPTensor

_ATTEMPTS = 5
_LARGE_PENCIL = 8  # past which float64 eigenvectors are tried first
_MOST_EXTRA_LIMBS = 8  # a tree state that loses more than this to its gauge is orthogonalised


def rayleigh_ritz(problem: Problem, states: States, bits: int, accuracy: float | None = None) -> Ritz:
    """Enclose the Ritz values to about `bits` bits, relative to their size or to the kinetic constants.

    If an absolute `accuracy` is given, a radius below that will do.
    """
    require_form_domain(problem, states.bases)
    if isinstance(states, CPFunction) and (states.tensor.outputs > 1 or problem.surface):
        states = states.to_tree(problem.operator().tree if problem.surface else None)
    states = states if problem.surface else _as_product(states)  # a potential that is a tree fixes the tree
    least = count = limbs_for(WIDTH if accuracy else bits, problem.dimension)
    rough, gauged, best = states.tensor.outputs > _LARGE_PENCIL, False, None

    def missing(ritz: Ritz) -> int:
        with ritz.balls.context():
            slack = ritz.floor + arb(accuracy or 0) * 2**bits
            return max(missing_limbs(value.rad() / (abs(value.mid()) + slack), bits) for value in ritz.values)

    for _ in range(_ATTEMPTS):
        extra = count
        with suppress(SingularError):
            best = Ritz.of(problem, states, bits, count, rough)
            if rough and missing(best) > 0:
                best = replace(best, values=pencil.eigenvalues(best.energy, best.overlap, best.balls))
            if (extra := missing(best)) <= 0:
                return best
        rough = rough and best is not None
        count += extra
        if not gauged and count > least + _MOST_EXTRA_LIMBS and isinstance(states, TreeFunction):
            states, count, gauged = _orthogonalised(states, bits), least, True
    if best is None:
        raise SingularError("the states are zero or linearly dependent, so they give no bounds")
    return best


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


def _orthogonalised(states: TreeFunction, bits: int) -> TreeFunction:
    """Return the states in isometric cores, to rounding."""
    exact = states.arithmetic != FLOAT64 or bits > FLOAT64.bits
    arithmetic = FastDigits(math.ceil(bits * math.log10(2)) + 5) if exact else FLOAT64
    function = states.astype(arithmetic).orthonormal()
    return TreeFunction(function.tensor.orthogonalised(), function.bases)
