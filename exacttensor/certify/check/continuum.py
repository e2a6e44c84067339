"""Where the essential spectrum starts. A value that is not below it is no eigenvalue."""

import math
from dataclasses import dataclass, field
from functools import lru_cache

import sympy
from flint import arb

from exacttensor.arithmetic import Balls
from exacttensor.arithmetic.bounds import lower_bound, upper_bound
from exacttensor.arithmetic.rigorous.intervals import at_infinity, extent, hull
from exacttensor.certify.check.hamiltonian import Hamiltonian, summands
from exacttensor.certify.check.normal_modes import NormalModes
from exacttensor.certify.check.splitting import Separable, Splitting, remainder, separable_part
from exacttensor.certify.check.sturm_liouville import SturmLiouville
from exacttensor.certify.check.witness import Witness, require
from exacttensor.formulas.symbols import power_of, terms_of

_BALLS = Balls(23)
_NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class Continuum:
    """The essential spectrum is proved to begin from `start` to `latest`; both are infinite if there is none."""

    start: float
    latest: float = math.inf
    witness: Witness[Hamiltonian] | None = field(default=None, compare=False, repr=False)

    def admits(self, upper_bound: float) -> bool | None:
        """Return True if a level with this upper bound is an eigenvalue, False if the value is not below the
        continuum, and None if that is undecided."""
        return True if upper_bound < self.start else False if upper_bound >= self.latest else None


def check_continuum(operator: Hamiltonian, witness: Witness[Hamiltonian]) -> Continuum:
    """Return what a witness proves of the continuum, or raise."""
    if isinstance(witness, Splitting):
        return Continuum(
            check_continuum(remainder(operator, witness.pieces), witness.rest).start, witness=witness
        )
    if isinstance(witness, NormalModes):
        witness.modes(operator)
        return Continuum(math.inf, witness=witness)
    require(
        isinstance(witness, Separable) and operator.is_diagonal, "the witness says nothing of the continuum"
    )
    with _BALLS.context():
        if (doubt := far_size(operator)).is_finite():
            return Continuum(*_of_separable(operator, witness, doubt), witness)  # type: ignore[arg-type]
        return Continuum(_of_separable(separable_part(operator), witness, arb(0))[0], witness=witness)  # type: ignore[arg-type]


def above_level(point: arb | None) -> Continuum | None:
    """Return what follows from a lower bound for any level: no level lies above the start of the continuum."""
    return None if point is None else Continuum(float(lower_bound(point)))


def far_size(operator: Hamiltonian) -> arb:
    """Bound the coupled terms outside a compact set, if they are bounded and all but vanish there; or return ∞.

    A bounded term moves the start of the continuum by no more than that (Weyl).
    """
    infinite, total = [j for j, part in enumerate(operator.parts) if "infinite" in part.ends], arb(0)
    for coefficient, factors in operator.terms:
        sizes = {j: max(map(abs, extent(factor, operator.parts[j].domain))) for j, factor in factors}
        if math.inf in sizes.values() or not all(j in sizes for j in infinite):
            return arb.pos_inf()
        share = arb(0)
        for j, factor in factors:
            for low, high in at_infinity(factor, operator.parts[j].domain):
                if not max(-low, high) <= _NEGLIGIBLE * sizes[j]:
                    return arb.pos_inf()
                share += arb(max(-low, high)) / sizes[j]
        total += math.prod(sizes.values(), start=share * max(map(abs, hull(coefficient))))
    return total


@lru_cache(maxsize=1024)
def limits_at_infinity(operator: SturmLiouville) -> tuple[float, float]:
    """Return proved bounds on the lower limit of q/w at the infinite ends; both are infinite if there is none."""
    height, domain = operator.height, operator.domain
    if domain.bounded:
        return math.inf, math.inf
    degree, (least, most) = highest_power(height)
    if degree and (least > 0 or most < 0) and height.is_polynomial():
        sides = [side for side, end in ((-1, domain.start), (1, domain.end)) if end.is_infinite]
        limit = min((math.copysign(math.inf, most * side**degree) for side in sides), default=math.inf)
        return limit, limit
    lows, highs = zip((math.inf, math.inf), *at_infinity(height, domain), strict=True)
    return min(lows), min(highs)


@lru_cache(maxsize=4096)
def highest_power(function: sympy.Expr) -> tuple[int, tuple[float, float]]:
    """Return the highest power of X among the terms and the range of its coefficient.

    The power is 0 if there is none, and for a polynomial that is not expanded.
    """
    terms = {factors[0][1]: coefficient for coefficient, factors in summands(function, 0) if factors}
    degrees = {power: coefficient for factor, coefficient in terms.items() if (power := power_of(factor))}
    if not degrees or any(factor.is_polynomial() and not power_of(factor) for factor in terms):
        return 0, (0.0, 0.0)
    return max(degrees), hull(degrees[max(degrees)])


def is_regular(part: SturmLiouville) -> bool:
    """Return whether it is a Schrödinger operator whose potential is proved bounded on every bounded set."""
    functions = terms_of(part.potential)
    return part.is_schrodinger and all(
        f.is_polynomial() or math.inf not in map(abs, extent(f, part.domain)) for f in functions
    )


def _threshold(part: SturmLiouville, witness: Witness[SturmLiouville]) -> tuple[float, float]:
    """Bound the start of the continuum in one variable (Persson), once the operator is proved bounded below.

    If p or the weight varies, the domain must be bounded, and so must 1/p and the weight.
    """
    low, high = limits_at_infinity(part)
    require(low > -math.inf, "the potential has no lower limit at infinity")
    if not (part.kinetic.is_number and part.weight == 1):
        kinetic, weight = extent(part.kinetic, part.domain), extent(part.weight, part.domain)
        require(part.domain.bounded and kinetic[0] > 0 and weight[1] < math.inf, "an end is singular")
    if not is_regular(part):
        require(witness.levels(part, 1, _BALLS).lower[0].is_finite(), "a singularity is not understood")
    return low, high


def _of_separable(operator: Hamiltonian, witness: Separable, doubt: arb) -> tuple[float, float]:
    """The continuum starts, to within `doubt`, where one variable escapes and the others stay lowest."""
    each = witness.each(operator)
    thresholds = [_threshold(*pair) for pair in each]
    if all(low == math.inf for low, _ in thresholds):
        return math.inf, math.inf
    least, most = (_BALLS.scalar(operator.constant) + side * doubt for side in (-1, 1))
    escapes = []
    for ((part, own), times), (start, latest) in zip(each.items(), thresholds, strict=True):
        low = high = arb(0)
        if len(operator) > 1:
            levels = own.levels(part, 1, _BALLS)
            low, high = levels.lower[0], min([*levels.upper, arb(latest)])
            require(low.is_finite(), "a variable has no lower bound")
            least, most = least + times * low, most + times * high
        if start < math.inf:
            escapes.append((start - low, latest - high))
    ends = (most + high for _, high in escapes)
    latest = min((float(upper_bound(end, 10)) for end in ends if end.is_finite()), default=math.inf)
    return float(lower_bound(least + min(low.lower() for low, _ in escapes), 10)), latest
