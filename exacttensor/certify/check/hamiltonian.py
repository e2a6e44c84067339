"""The operators that lower bounds recognise, and what is left of one when a form is taken from it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cache, cached_property, lru_cache, reduce
from math import inf
from typing import NamedTuple, TypeAlias

import numpy as np
import sympy

from exacttensor.arithmetic import Array, Balls
from exacttensor.arithmetic.rigorous.intervals import extent, hull, times
from exacttensor.certify.check.sturm_liouville import SturmLiouville
from exacttensor.certify.check.witness import require
from exacttensor.formulas.symbols import X, terms_of, variable
from exacttensor.formulas.text import to_text
from exacttensor.operators.problem.problem import Problem, Term

Kinetic: TypeAlias = tuple[int, int, sympy.Expr]
"""Variables i ≤ j and a constant c: the operator −c·∂ᵢ∂ⱼ."""

_ALWAYS_REAL = (sympy.Add, sympy.Mul, sympy.exp, sympy.sin, sympy.cos, sympy.Abs)


@dataclass(frozen=True, eq=False)
class Directional:
    """−share·(w·∇)² for w = direction / (a·direction), where a has the `weights` at its `variables`."""

    share: sympy.Expr
    direction: Array
    variables: tuple[int, ...]
    weights: tuple[sympy.Expr, ...]


class Form(NamedTuple):
    """A sum of multiplications and second derivatives."""

    terms: Sequence[Term] = ()
    kinetic: Sequence[Kinetic] = ()
    directional: Sequence[Directional] = ()


@dataclass(frozen=True)
class Hamiltonian:
    """constant + Σⱼ parts[j] + Σ terms + Σ cross − Σ lent, where part j acts on variable j.

    Unless the sum is separable, every p is constant and there is no weight. `origin` only lends its brackets to
    interval arithmetic, and spares `problem` a second reading.
    """

    parts: tuple[SturmLiouville, ...]
    constant: sympy.Expr = sympy.S.Zero
    terms: tuple[Term, ...] = ()
    cross: tuple[Kinetic, ...] = ()
    lent: tuple[Directional, ...] = ()
    origin: Problem | None = field(default=None, compare=False)

    @staticmethod
    def of(problem: Problem) -> "Hamiltonian":
        """Return a problem's operator, if it is separable or has a constant kinetic matrix."""
        return Hamiltonian._of(problem, problem.potential)

    @staticmethod
    @lru_cache(maxsize=4)
    def _of(problem: Problem, _typed: str) -> "Hamiltonian":
        require(not problem.surface, "the potential is no sum of products of formulas")
        parts = []
        for j, (domain, ends, weight) in enumerate(
            zip(problem.domains, problem.ends, problem.weights, strict=True)
        ):
            local = problem.one_dimensional(j)
            require(ends[0].kind != "discrete", f"x[{j}] is discrete, and no theorem here bounds that below")
            require(not local.derivatives, f"the operator in x[{j}] is not of Sturm–Liouville type")
            parts.append(SturmLiouville(local, domain, (ends[0].kind, ends[1].kind), weight))
        matrix = {} if problem.is_separable else problem.kinetic_matrix
        require(matrix is not None, "the variables are coupled, and the kinetic matrix is not constant")
        cross = tuple((i, j, 2 * value) for (i, j), value in (matrix or {}).items() if i < j)
        return Hamiltonian(tuple(parts), problem.constant, problem.coupled_terms, cross, origin=problem)

    def __len__(self) -> int:
        return len(self.parts)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.parts, self.constant, len(self.terms)))

    @property
    def is_diagonal(self) -> bool:
        """Whether the kinetic energy is that of the parts."""
        return not (self.cross or self.lent)

    @cached_property
    def is_schrodinger(self) -> bool:
        return all(part.is_schrodinger for part in set(self.parts))

    @cached_property
    def extends_by_zero(self) -> bool:
        """Whether it is the restriction of a form with constant kinetic energy on the whole space."""
        return self.is_schrodinger and all(part.extends_by_zero for part in set(self.parts))

    @cached_property
    def all_terms(self) -> tuple[Term, ...]:
        """The whole potential, with the summands of each part and the constant."""
        own = (term for j, part in enumerate(self.parts) for term in summands(part.potential, j))
        return (Term(self.constant, ()), *own, *self.terms)

    @cached_property
    def problem(self) -> Problem:
        """The same operator, as a problem."""
        if self.origin is not None and Hamiltonian.of(self.origin) == self:
            return self.origin
        require(self.is_schrodinger and self.is_diagonal, "the kinetic energy is not diagonal")
        text = cache(to_text)
        factor = cache(lambda j, f: to_text(f, lambda _: f"x[{j}]"))
        products = ([text(c), *(factor(*pair) for pair in factors)] for c, factors in self.all_terms)
        return self.with_potential(" + ".join("*".join(map("({})".format, parts)) for parts in products))

    def with_potential(self, potential: str | sympy.Expr, offsets: Sequence[sympy.Expr] = ()) -> Problem:
        """Return the problem with the parts' kinetic energy and ends, on domains moved down by `offsets`."""
        moved = zip(self.parts, offsets or [0] * len(self), strict=True)
        domains = [(part.domain.start - s, part.domain.end - s) if s else part.domain for part, s in moved]
        ends = [["dirichlet" if kind == "infinite" else kind for kind in part.ends] for part in self.parts]
        return Problem(len(self), domains, ends, [part.kinetic for part in self.parts], potential)

    def kinetic_matrix(self, balls: Balls) -> Array:
        """Return K in −∇ᵀ·K·∇."""
        matrix = balls.eye(len(self)) * balls.array([part.kinetic for part in self.parts])
        for i, j, value in self.cross:
            matrix[i, j] = matrix[j, i] = balls.scalar(value) / 2
        if not self.lent:
            return matrix
        directions = balls.array(np.stack([each.direction for each in self.lent]))
        shares = [
            balls.scalar(each.share) / (balls.array(list(each.weights)) @ row[list(each.variables)]) ** 2
            for each, row in zip(self.lent, directions, strict=True)
        ]
        return matrix - balls.matmul(directions.T * np.array(shares), directions)

    def minus(self, forms: Iterable[Form]) -> "Hamiltonian":
        """Return what is left, exactly, when the forms are taken away."""
        potential: dict[tuple[tuple[int, sympy.Expr], ...], list[sympy.Expr]] = defaultdict(list)
        kinetic: dict[tuple[int, int], list[sympy.Expr]] = defaultdict(list)
        for coefficient, factors in self.terms:
            potential[factors].append(coefficient)
        for i, j, coefficient in self.cross:
            kinetic[i, j].append(coefficient)
        lent = list(self.lent)
        for form in forms:
            for coefficient, factors in form.terms:
                potential[factors].append(-coefficient)
            for i, j, coefficient in form.kinetic:
                kinetic[i, j].append(-coefficient)
            lent += form.directional
        require(all(p.weight == 1 and p.kinetic.is_number for p in set(self.parts)), "a coefficient varies")

        own: dict[int, list[tuple[sympy.Expr, sympy.Expr]]] = defaultdict(list)
        constant, terms = self.constant + sympy.Add(*potential.pop((), ())), []
        for factors, coefficients in potential.items():
            self.require_variables([j for j, _ in factors])
            if (coefficient := _total(*coefficients)) != 0:
                if len(factors) == 1:
                    own[factors[0][0]].append((coefficient, factors[0][1]))
                else:
                    terms.append(Term(coefficient, factors))
        parts = tuple(
            _changed(part, _total(*kinetic.pop((j, j), ())), *own[j]) for j, part in enumerate(self.parts)
        )
        cross = tuple((i, j, value) for (i, j), values in kinetic.items() if (value := _total(*values)) != 0)
        return Hamiltonian(parts, constant, tuple(terms), cross, tuple(lent), self.origin)

    def keeping(self, is_kept: Callable[[Term], bool]) -> "Hamiltonian":
        """Return an operator below this one, in which the other coupled terms are replaced by their infima."""
        others = [self.infimum(term) for term in self.terms if not is_kept(term)]
        require(-inf not in others, "a coupled term has no proved infimum")
        constant = self.constant + sympy.Rational(sum(map(Fraction, others)))
        return replace(self, constant=constant, terms=tuple(filter(is_kept, self.terms))) if others else self

    def infimum(self, term: Term) -> float:
        """Return a proved lower bound of a term over the domain, which may be −∞."""
        extents = (extent(factor, self.parts[j].domain) for j, factor in term.factors)
        return _least_product(hull(term.coefficient), *extents)

    def require_variables(self, variables: Sequence[int]) -> None:
        """Raise unless these are distinct variables, ascending."""
        ends = zip((-1, *variables), (*variables, len(self)), strict=True)
        require(all(before < after for before, after in ends), "the variables are out of order or of range")

    def require_real(self, term: Term) -> None:
        """Raise unless each factor is built, by operations that keep it real, from functions in the operator."""
        self.require_variables([j for j, _ in term.factors])
        require(
            is_real(term.coefficient, frozenset()) and term.coefficient.is_number, "a constant is not real"
        )
        for j, factor in term.factors:
            require(is_real(factor, self._functions[j]), "a function of the witness may not be real")

    @cached_property
    def _functions(self) -> list[frozenset[sympy.Expr]]:
        found: list[set[sympy.Expr]] = [set() for _ in self.parts]
        for _, factors in self.all_terms:
            for j, factor in factors:
                found[j].update(whole_power(part)[0] for part in sympy.Mul.make_args(factor))
        return list(map(frozenset, found))


def summands(function: sympy.Expr, j: int) -> list[Term]:
    """Return a function of X as terms in variable j."""
    return [Term(c, () if factor == 1 else ((j, factor),)) for factor, c in terms_of(function).items()]


def whole_power(factor: sympy.Expr) -> tuple[sympy.Expr, int]:
    """Return a base and the natural number n for which the factor is its n-th power."""
    is_whole = factor.is_Pow and factor.exp.is_Integer and factor.exp.p > 0
    return (factor.base, int(factor.exp)) if is_whole else (factor, 1)


def expression_of(terms: Iterable[Term]) -> sympy.Expr:
    """Return a sum of terms as an expression in x0, x1, …."""
    products = ((c, *(f.xreplace({X: variable(j)}) for j, f in factors)) for c, factors in terms)
    return sympy.Add(*(sympy.Mul(*factors) for factors in products))


@lru_cache(maxsize=4096)
def _total(*coefficients: sympy.Expr) -> sympy.Expr:
    """Return a sum of constants, multiplied out so that what cancels is seen to."""
    total = sympy.Add(*coefficients)
    has_brackets = any(one.is_Add for addend in sympy.Add.make_args(total) for one in addend.args)
    return sympy.expand_mul(total) if has_brackets else total


@lru_cache(maxsize=4096)
def _changed(
    part: SturmLiouville, kinetic: sympy.Expr, *terms: tuple[sympy.Expr, sympy.Expr]
) -> SturmLiouville:
    if kinetic == 0 and not terms:
        return part
    require(kinetic == 0 or hull(part.kinetic + kinetic)[0] > 0, "no kinetic energy is left")
    sums = defaultdict(list)
    for coefficient, function in ((sympy.S.One, part.potential), *terms):
        for factor, constant in terms_of(function).items():
            sums[factor].append(coefficient * constant)
    potential = sympy.Add(*(_total(*constants) * factor for factor, constants in sums.items()))
    return part.having(part.kinetic + kinetic, potential)


@lru_cache(maxsize=4096)
def _least_product(*extents: tuple[float, float]) -> float:
    with np.errstate(all="ignore"):
        return float(reduce(times, (tuple(np.array(pair)[:, None]) for pair in extents))[0][0])


@lru_cache(maxsize=4096)
def is_real(function: sympy.Expr, known: frozenset[sympy.Expr]) -> bool:
    """Return whether real operations build a function from X, real constants and `known` functions."""
    if function == X or function in known:
        return True
    if function.is_number:
        return bool(np.isfinite(hull(function)).all())
    if function.is_Pow and function.exp.is_Integer:
        return is_real(function.base, known)
    return isinstance(function, _ALWAYS_REAL) and all(is_real(part, known) for part in function.args)
