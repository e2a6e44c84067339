"""Whether an operator makes an eigenvalue problem: real, symmetric under its conditions, and elliptic."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import sympy

from exacttensor.arithmetic import Array
from exacttensor.bases.interval import Interval, Levels
from exacttensor.errors import ProblemError
from exacttensor.formulas import sum_of_products as sums
from exacttensor.formulas.rationals import quotient
from exacttensor.formulas.sum_of_products import Expansion, Factor
from exacttensor.formulas.symbols import X
from exacttensor.operators import algebra
from exacttensor.operators.factors import Derivative, Matrix, value_at
from exacttensor.operators.formula import quoted_term
from exacttensor.operators.problem.ends import Ends
from exacttensor.operators.problem.samples import doubt_of_sign, sample_points, values_at

_SAMPLES = 200


def symmetric(operator: Expansion, domains: Sequence[Interval]) -> Expansion:
    """Return the operator without skew terms that cancel, refusing one that is not its own adjoint.

    It must also fit its variables, and be of second order at most.
    """
    sizes = {j: len(domain.points) for j, domain in enumerate(domains) if isinstance(domain, Levels)}
    for monomial, value in operator.items():
        for variable, factor in monomial:
            if isinstance(factor, Matrix) and variable not in sizes:
                term = quoted_term({monomial: value})
                raise ProblemError(
                    f'{term} needs x[{variable}] to be discrete; give it the domain "levels(n)"'
                )
        if (order := algebra.order(monomial)) > 2:
            raise ProblemError(f"{quoted_term({monomial: value})} has the order {order}; the most is 2")
    algebra.matrix_sizes(operator, sizes)
    half, adjoint = (
        sums.scale(operator, quotient(1, 2)),
        sums.scale(algebra.adjoint(operator), quotient(1, 2)),
    )
    if skew := algebra.difference(half, adjoint, sizes):
        hint = "; write it as -D*p*D + q, with a weight if need be" * (len(domains) == 1 and not sizes)
        raise ProblemError(f"it is not symmetric: its skew part holds {quoted_term(skew)}{hint}")
    return sums.add([half, adjoint])


def check_ends(operator: Expansion, domains: Sequence[Interval], ends: Sequence[Ends]) -> None:
    """Refuse a first derivative whose term at an end does not vanish, and a Robin end with an infinite term."""
    for monomial, value in operator.items():
        for variable, factor in monomial:
            if not isinstance(factor, Derivative):
                continue
            domain, pair = domains[variable], ends[variable]
            for side, end in enumerate(pair):
                if end.kind in ("dirichlet", "infinite") or (factor.order == 2 and end.kind != "robin"):
                    continue
                here = value_at(factor.weight, domain, side)
                needed = value_at(factor.weight, domain, 1 - side) if end.kind == "periodic" else 0
                if here is None or (factor.order == 1 and here != needed):
                    fault = "is not symmetric" if factor.order == 1 else "is not finite"
                    raise ProblemError(
                        f"{quoted_term({monomial: value})} {fault} under the {end.kind} condition at "
                        f"x[{variable}] = {(domain.start, domain.end)[side]}"
                    )


def leading_coefficients(operator: Expansion) -> dict[int, tuple[sympy.Expr, ...]]:
    """Return for each variable the p of −D p D that goes with each product of factors in other variables."""
    parts: dict[int, dict[sums.Monomial, sympy.Expr]] = defaultdict(lambda: defaultdict(int))
    for monomial, coefficient in sums.coefficients(operator).items():
        for variable, factor in monomial:
            if isinstance(factor, Derivative) and factor.order == 2:
                others = tuple(pair for pair in monomial if pair[0] != variable)
                parts[variable][others] += coefficient * factor.weight
    return {variable: tuple(found.values()) for variable, found in parts.items()}


def check_elliptic(operator: Expansion, domains: Sequence[Interval]) -> None:
    """Refuse an operator whose matrix of second derivatives is seen not to be positive definite.

    A coefficient in one variable is tested by `doubt_of_sign`, and others are sampled. No bound rests on this
    test.
    """
    second = {monomial: value for monomial, value in operator.items() if algebra.order(monomial) == 2}
    leading = leading_coefficients(second)
    continuous = [j for j, domain in enumerate(domains) if not isinstance(domain, Levels)]
    for j in continuous:
        if j not in leading:
            raise ProblemError(
                f"it is not elliptic: no term holds D[{j}] twice. If x[{j}] is a parameter of an equation, "
                f"add -1e-20*D[{j}]^2, with Neumann conditions"
            )
    rng = np.random.default_rng(0)
    used = {v for monomial in second for v, f in monomial if v >= 0 and algebra.coefficient_of(f).has(X)}
    matrices = {v for monomial in second for v, factor in monomial if isinstance(factor, Matrix)}
    count = _SAMPLES if used or matrices else 1
    points = {
        j: rng.permutation(np.resize(sample_points(domains[j]), count)) for j in sorted(used | matrices)
    }
    symbol: dict[tuple[int, int], Array] = defaultdict(lambda: np.zeros(count))
    terms: dict[tuple[int, int], Expansion] = defaultdict(dict)
    for monomial, coefficient in sums.coefficients(second).items():
        pair = [v for v, f in monomial if isinstance(f, Derivative) for _ in range(f.order)]
        values = np.full(count, float(coefficient) * (1 if pair[0] == pair[1] else -0.5))
        for variable, factor in monomial:
            values *= _sampled(factor, points.get(variable, np.zeros(count)))
        symbol[pair[0], pair[1]] += values
        terms[pair[0], pair[1]] |= {(*m, *monomial): v for m, v in sums.from_expression(coefficient).items()}

    for j in continuous:
        alone = all(len(sums.split_irrational(monomial)[1]) == 1 for monomial in terms[j, j])
        failed = ~(symbol[j, j] > 0) & ~np.isposinf(abs(symbol[j, j]))
        doubt = doubt_of_sign(leading[j][0], domains[j]) if alone and j in used else None
        point = doubt.point if doubt and doubt.is_certain else None
        if point is not None or (failed.any() and not _underflows(symbol[j, j])):
            where = {j: point} if point is not None else _place(points, terms[j, j], failed.argmax())
            raise ProblemError(
                f"it is not elliptic: the coefficient of -D[{j}]^2, from {quoted_term(terms[j, j])}, "
                f"is not positive{_near(where)}"
            )
    if crossed := sorted({j for i, k in symbol if i != k for j in (i, k)}):
        _check_definite(symbol, terms, crossed, points)


def _underflows(values: Array) -> bool:
    """Return whether a coefficient is positive but for values too small for float64, far out."""
    return bool((values >= 0).all() and 0 < values[values > 0].min(initial=1) < 1e-50)


def _sampled(factor: Factor, points: Array) -> Array:
    """Return a factor's coefficient at points; for a matrix, its diagonal."""
    if isinstance(factor, Matrix):
        entries = dict(factor.entries)
        return np.array([float(entries.get((level, level), 0)) for level in points.astype(int).tolist()])
    return values_at(algebra.coefficient_of(factor), points)


def _check_definite(
    symbol: Mapping[tuple[int, int], Array],
    terms: Mapping[tuple[int, int], Expansion],
    variables: list[int],
    points: Mapping[int, Array],
) -> None:
    """Refuse cross terms that outweigh the squares at a sample."""
    from scipy.sparse import coo_array

    place = {j: k for k, j in enumerate(variables)}
    pairs = [pair for pair in symbol if pair[0] != pair[1]]
    with np.errstate(all="ignore"):
        scaled = np.array([symbol[i, j] / np.sqrt(symbol[i, i] * symbol[j, j]) for i, j in pairs])
    rows, columns = np.array([(place[i], place[j]) for i, j in pairs]).T
    for sample, values in enumerate(np.nan_to_num(scaled, posinf=0, neginf=0).T):
        upper = coo_array((values, (rows, columns)), shape=(len(place),) * 2)
        cross = upper + upper.T
        if abs(cross).sum(axis=0).max() >= 1 and np.linalg.eigvalsh(cross.toarray())[0] <= -1 + 1e-14:
            worst = terms[pairs[abs(values).argmax()]]
            raise ProblemError(
                f"it is not elliptic: with the cross term {quoted_term(worst)}, the matrix of second derivatives "
                f"is not positive definite{_near(_place(points, worst, sample))}"
            )


def _place(points: Mapping[int, Array], terms: Expansion, sample: int | np.intp) -> dict[int, float]:
    return {j: points[j][sample] for j in sorted(sums.variables(terms) & points.keys())[:3]}


def _near(place: Mapping[int, float]) -> str:
    return " near " * bool(place) + ", ".join(f"x[{j}] = {value:.6g}" for j, value in place.items())
