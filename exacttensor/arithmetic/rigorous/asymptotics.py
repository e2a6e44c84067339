"""How an expression behaves beside a point or at infinity: its dominant factor, taken out.

With u the distance from the point, or 1/|x| at infinity, and s = −log u, an expression is written as
exp(L) · g, where g stays bounded as u → 0 and holds no ∞ − ∞, 0·∞ or 0/0. Every step is an identity for
0 < u < 1. Which term is taken for the dominant one is a guess, on which only the usefulness of the form rests.
"""

from functools import lru_cache
from math import lcm
from typing import NamedTuple

import sympy
from sympy import S as Singletons

from exacttensor.arithmetic.precision import precision
from exacttensor.arithmetic.rigorous.expressions import CHOICES, VARIABLE, enclose, sign_of
from exacttensor.arithmetic.rigorous.functions import (
    SWITCHES,
    TABLE,
    Deflated,
    FractionalPart,
    LogOverRoot,
    ScaledErfc,
    V,
    deflated,
    derivative,
)
from exacttensor.errors import InputError

U = sympy.Symbol("u", positive=True)
"""The distance from the point."""
S = sympy.Symbol("s", positive=True)
"""−log U."""

MAX_ORDER = 12
"""The highest zero that is looked for where terms cancel."""

_ZERO, _ONE, _LOG = Singletons.Zero, Singletons.One, sympy.log(S)


class _Exp(sympy.Function):
    """An exponential that tends to 0 or ∞, which sympy leaves as it is."""

    @classmethod
    def eval(cls, logarithm: sympy.Expr) -> sympy.Expr | None:
        return _ONE if logarithm == 0 else S if logarithm == _LOG else None


class Dominant(NamedTuple):
    """The expression exp(logarithm) · rest, in `S`."""

    logarithm: sympy.Expr
    rest: sympy.Expr

    @property
    def power(self) -> sympy.Expr | None:
        """The exponent α if the dominant factor is Uᵅ, else None."""
        return ratio if (ratio := sympy.expand(-self.logarithm / S)).is_number else None

    def times_power(self, exponent: sympy.Expr | int) -> "Dominant":
        """Return the product with a power of `U`."""
        return Dominant(self.logarithm - exponent * S, self.rest)

    def written(self) -> sympy.Expr:
        """Return the product as an ordinary expression in `U` and `S`."""
        return _written(_Exp(self.logarithm)) * _written(self.rest)

    def in_logarithm(self) -> sympy.Expr:
        """Return the product as an ordinary expression in `S` alone."""
        return (sympy.exp(self.logarithm) * self.rest).replace(_Exp, sympy.exp)

    def bounded_part(self) -> sympy.Expr:
        """Return `rest` as an ordinary expression in `U` and `S`."""
        return _written(self.rest)

    def rate(self, power: int) -> sympy.Expr:
        """Return logarithm / |x| (for power 1) or logarithm / S (for power 0), in `U` and `S`."""
        form = _split(self.logarithm)
        return Dominant(form.logarithm - (S if power else _LOG), form.rest).written()


@lru_cache(maxsize=4096)
def dominant(expression: sympy.Expr, point: sympy.Expr, side: int = 1) -> Dominant:
    """Return the form of an expression in x at x = point + side·U, or at x = ±1/U if the point is ±oo.

    Raises `InputError` if it holds a choice between formulas, or is seen not to be real there.
    """
    if expression.has(*CHOICES) or expression.free_symbols - {VARIABLE}:
        raise InputError(f"{expression} is not one formula in x alone")
    place = point + side * _Exp(-S) if point.is_finite else sympy.sign(point) * _Exp(S)
    return _split(_tails_shown(expression, place), place)


def leading_power(expression: sympy.Expr, point: sympy.Expr, side: int = 1) -> tuple[sympy.Expr, ...] | None:
    """Return exact (α, c) with expression / Uᵅ → c ≠ 0 in the terms of `dominant`, or None if none are found."""
    try:
        form = dominant(expression, point, side)
        limit = _limit(form.rest)
        return (form.power, limit) if form.power is not None and limit.is_number and sign_of(limit) else None
    except InputError:
        return None


@lru_cache(maxsize=16384)
def _split(node: sympy.Expr, place: sympy.Expr = _ZERO) -> Dominant:
    """Return the form of an expression in `S`, or in x, for which `place` stands."""
    if node.is_number and not (node.func is sympy.exp and _is_huge(node.args[0])):
        return Dominant(_ZERO, node)
    if node.is_Symbol:
        return _split(place) if node == VARIABLE else Dominant(_LOG, _ONE)
    if node == _LOG:
        return Dominant(_LOG / 3, LogOverRoot(S))
    if isinstance(node, _Exp):
        return Dominant(node.args[0], _ONE)
    if node.is_Pow and not node.exp.is_number:
        if node.exp.has(*SWITCHES) and not node.base.is_number:
            raise InputError("the base may be negative where the exponent is whole")
        return _exponential(node.exp * sympy.log(node.base), place)
    if node.func is sympy.exp:
        return _exponential(node.args[0], place)
    parts = [_split(argument, place) for argument in node.args]
    if node.is_Add:
        return _sum(parts)
    if node.is_Mul:
        return Dominant(sympy.Add(*(part.logarithm for part in parts)), sympy.Mul(*(p.rest for p in parts)))
    logarithm, rest = first = parts[0]
    if node.is_Pow:
        return Dominant(sympy.expand_mul(node.exp * logarithm, deep=False), _real(rest**node.exp))
    if isinstance(node, sympy.Abs):
        return Dominant(logarithm, sympy.Abs(rest, evaluate=rest.is_Number))
    if node.func is sympy.log:
        return _sum([_split(logarithm), _deflate(_real(sympy.log(rest)))])
    row, is_large = TABLE.get(type(node).__name__), _trend(logarithm) > 0
    is_bounded = isinstance(node, LogOverRoot | ScaledErfc)
    if row and row.definition and not is_bounded and (is_large or not row.regular):
        return _split(row.definition(node.args[0]), place)
    if isinstance(node, sympy.floor | sympy.ceiling):
        sign = 1 if isinstance(node, sympy.floor) else -1
        return _sum([first, Dominant(_ZERO, -sign * FractionalPart(sign * _product(first)))])
    return _deflate(node.func(*map(_product, parts)))


def _tails_shown(node: sympy.Expr, place: sympy.Expr) -> sympy.Expr:
    """Write erf and tanh of large arguments as their limit and a tail, so that the limits cancel."""
    tails = {}
    for call in node.atoms(sympy.erf, sympy.erfc, sympy.tanh):
        (argument,) = call.args
        if sign := _trend(_product(_split(argument, place))):
            erf = sign - sign * sympy.exp(-(argument**2)) * ScaledErfc(sign * argument)
            tanh = sign - 2 * sign / (sympy.exp(2 * sign * argument) + 1)
            tails[call] = {sympy.erf: erf, sympy.erfc: 1 - erf, sympy.tanh: tanh}[call.func]
    return node.xreplace(tails)


def _product(form: Dominant) -> sympy.Expr:
    return _Exp(form.logarithm) * form.rest


def _real(value: sympy.Expr) -> sympy.Expr:
    """Each part must be real: sympy would turn √(−u)·√(−u³) into −u², which the text does not mean."""
    if value.has(sympy.I, sympy.zoo, sympy.nan):
        raise InputError("the value is not real")
    return value


def _is_huge(exponent: sympy.Expr) -> bool:
    """The exponential of such a constant would leave the range of floats, as in a far Gaussian multiplied out."""
    return bool(exponent.is_number and abs(exponent) > 100)


def _exponential(exponent: sympy.Expr, place: sympy.Expr) -> Dominant:
    terms = [_split(term, place) for term in sympy.Add.make_args(exponent)]
    large, small = sympy.sift(
        terms, lambda term: _trend(term.logarithm) > 0 or _is_huge(_product(term)), binary=True
    )
    return Dominant(sympy.Add(*map(_product, large)), sympy.exp(sympy.Add(*map(_product, small))))


def _sum(terms: list[Dominant]) -> Dominant:
    terms = [term for term in terms if term.rest != 0] or terms
    top = terms[0].logarithm
    for term in terms:
        top = term.logarithm if _trend(term.logarithm - top) > 0 else top
    form = _deflate(sympy.Add(*(_Exp(term.logarithm - top) * term.rest for term in terms)))
    return Dominant(top + form.logarithm, form.rest)


@lru_cache(maxsize=16384)
def _trend(logarithm: sympy.Expr) -> int:
    """Return 1 or −1 if an expression in `S` seems to tend to +∞ or −∞, and otherwise 0."""
    if logarithm.is_number:
        return 0
    for unit in (S, _LOG):
        if (ratio := sympy.expand_mul(logarithm / unit, deep=False)).is_number:
            return sign_of(ratio)
    form = _split(logarithm)
    if _trend(form.logarithm) <= 0:
        return 0
    with precision(64):
        value = enclose(_limit(form.rest).replace(_Exp, sympy.exp), {S: enclose(sympy.pi**2)})
        return int(value > 0) - int(value < 0)


def _scales(node: sympy.Basic) -> set[sympy.Expr]:
    """Return the outermost parts through which an expression depends on `S`: exponentials, or `S` itself."""
    return {node} if isinstance(node, _Exp) or node == S else set().union(*map(_scales, node.args))


def _limit(rest: sympy.Expr) -> sympy.Expr:
    return rest.xreplace({scale: _ZERO for scale in _scales(rest) - {S} if _trend(scale.args[0]) < 0})


def _deflate(value: sympy.Expr) -> Dominant:
    """Take out the zero of a function of one small quantity v, found by its derivatives at v = 0."""
    plain, scales = Dominant(_ZERO, value), sorted(_scales(value), key=sympy.default_sort_key)
    if not scales or S in scales or value.has(*SWITCHES, FractionalPart, ScaledErfc):
        return plain
    unit = scales[0].args[0]
    ratios = [sympy.expand_mul(scale.args[0] / unit, deep=False) for scale in scales]
    if _trend(unit) >= 0 or not all(ratio.is_Rational and ratio > 0 for ratio in ratios):
        return plain
    steps = lcm(*(ratio.q for ratio in ratios))
    small = unit / steps
    formula = highest = value.xreplace({s: V ** (r * steps) for s, r in zip(scales, ratios, strict=True)})
    try:
        for order in range(MAX_ORDER + 1):
            if sign_of(_real(highest.xreplace({V: _ZERO}))):
                break
            if formula.is_polynomial(V):
                (order,), rest = sympy.Poly(formula, V).terms_gcd()
                return Dominant(order * small, rest.as_expr().xreplace({V: _Exp(small)}))
            if (highest := derivative(highest)) == 0:
                return plain
    except InputError:
        return plain
    return Dominant(order * small, _flattened(formula, order)(_Exp(small))) if order else plain


def _flattened(formula: sympy.Expr, order: int) -> type[Deflated]:
    """Return formula / Vᵒʳᵈᵉʳ, if possible as one quotient, since nested ones are slow to bound."""
    quotients = formula.replace(
        lambda node: isinstance(node, Deflated),
        lambda node: node.formula.xreplace({V: node.args[0]}) / node.args[0] ** node.order,
    )
    terms = sympy.Add.make_args(quotients)
    poles = [
        -factor.exp
        for term in terms
        for factor in sympy.Mul.make_args(term)
        if factor.is_Pow and factor.base == V
    ]
    extra = max([0, *poles])
    whole = sympy.Add(*(term * V**extra for term in terms))
    parts = [
        part
        for part in whole.atoms(sympy.Pow, sympy.log)
        if not (part.is_Pow and part.exp.is_Integer and part.exp > 0)
    ]
    with precision(64):
        is_regular = all(abs(enclose(part.args[0], {V: enclose(_ZERO)})) > 0 for part in parts)
    return deflated(whole, order + int(extra)) if is_regular and extra % 1 == 0 else deflated(formula, order)


@lru_cache(maxsize=4096)
def _written(node: sympy.Expr) -> sympy.Expr:
    if not isinstance(node, _Exp):
        return node.xreplace({scale: _written(scale) for scale in _scales(node) - {S}})
    (logarithm,) = node.args
    for unit, base in ((-S, U), (_LOG, S)):
        if (ratio := sympy.expand_mul(logarithm / unit, deep=False)).is_number:
            return base**ratio
    return sympy.exp(_split(logarithm).written())
