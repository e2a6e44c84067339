"""Hypothesis strategies for intervals, bases, weights, trees, tensors and functions.

Every value is exact, and shrinks towards the simplest of its kind: the interval [0, 1], one Legendre polynomial,
the weight 1, one variable, rank 1. An argument that fixes a part may also be a strategy for it.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
import sympy

from exacttensor.arithmetic import RATIONALS, Arithmetic, Array, chosen
from exacttensor.bases import catalogue
from exacttensor.bases.basis import Basis
from exacttensor.bases.interval import Domain, Interval, listed_domains
from exacttensor.bases.parameters import PLAIN_X, is_infinite
from exacttensor.checks import one_of, whole
from exacttensor.errors import InputError, MismatchError
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

try:
    from hypothesis import assume
    from hypothesis import strategies as st
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "exacttensor.strategies needs Hypothesis: pip install 'exacttensor[strategies]'"
    ) from error

__all__ = [
    "POLYNOMIAL",
    "TRIGONOMETRIC",
    "UNBOUNDED",
    "bases",
    "cp_functions",
    "cp_tensors",
    "functions",
    "intervals",
    "points",
    "rationals",
    "tensors",
    "trees",
    "weights",
]

Part = TypeVar("Part")
Fixed: TypeAlias = Part | st.SearchStrategy[Part] | None
"""A value, a strategy for it, or None to leave the choice open."""

POLYNOMIAL = (
    "legendre",
    "dirichlet-legendre",
    "neumann-legendre",
    "chebyshev",
    "chebyshev-u",
    "gegenbauer",
    "jacobi",
)
"""The families of polynomials on an interval. Their functions are closed under the algebra in `RATIONALS`."""
TRIGONOMETRIC = ("sine", "cosine", "fourier")
UNBOUNDED = ("hermite", "laguerre", "dirichlet-laguerre", "neumann-laguerre", "generalised-laguerre")

_LINE = st.just(Interval.of("line"))
_ENTRIES = st.integers(-3, 3)


def _drawn(draw: st.DrawFn, given: Any, default: st.SearchStrategy[Any]) -> Any:
    source = default if given is None else given
    return draw(source) if isinstance(source, st.SearchStrategy) else source


def _counts(least: int, most: int, what: str) -> st.SearchStrategy[int]:
    return st.integers(whole(least, f"min_{what}", 1), whole(most, f"max_{what}", least))


@cache
def rationals(low: int = -3, high: int = 3, max_denominator: int = 4) -> st.SearchStrategy[sympy.Rational]:
    """Return a strategy for rational numbers from `low` to `high`. It shrinks to whole numbers near 0."""
    return st.fractions(low, high, max_denominator=max_denominator).map(sympy.Rational)


@cache
def _lengths() -> st.SearchStrategy[sympy.Rational]:
    return st.builds(sympy.Rational, st.integers(1, 4), st.integers(1, 3))


@cache
def _fractions() -> st.SearchStrategy[sympy.Rational]:
    """Numbers strictly between 0 and 1, from 1/2 on."""
    return st.builds(lambda p, q: sympy.Rational(p, p + q), st.integers(1, 3), st.integers(1, 3))


@cache
def intervals(bounded: bool | None = True) -> st.SearchStrategy[Interval]:
    """Return a strategy for intervals with rational ends; for unbounded ones if False, and for both if None."""
    finite = st.builds(lambda start, length: Interval(start, start + length), rationals(), _lengths())
    infinite = _half_lines() | _LINE
    return finite | infinite if bounded is None else finite if bounded else infinite


@cache
def _half_lines() -> st.SearchStrategy[Interval]:
    return st.builds(Interval, rationals(), st.just(sympy.oo)) | st.builds(
        Interval, st.just(-sympy.oo), rationals()
    )


def points(domain: Domain) -> st.SearchStrategy[sympy.Expr]:
    """Return a strategy for exact points inside an interval."""
    span = Interval.of(domain)
    if span.bounded:
        return _fractions().map(lambda share: span.start + share * span.length)
    if not is_infinite(span.start):
        return _lengths().map(lambda distance: span.start + distance)
    return rationals() if is_infinite(span.end) else _lengths().map(lambda distance: span.end - distance)


def _infinite_ends(domain: Interval) -> int:
    return is_infinite(domain.start) + is_infinite(domain.end)


@cache
def _options(domain: Interval) -> dict[str, st.SearchStrategy[Any]]:
    """Return strategies for the arguments of families, by name. One that is not listed keeps its default."""
    exponents = st.sampled_from(["0", "1", "1/2", "-1/2", "3/2", "2", "1/3"])
    return {
        "alpha": exponents,
        "beta": exponents,
        "order": st.sampled_from(["1", "2", "3/2", "1/4"]),
        "scale": _lengths(),
        "centre": rationals(),
        "degree": st.integers(0, 2),
        "breakpoints": st.lists(points(domain), min_size=1, max_size=2, unique=True),
    }


@st.composite
def bases(
    draw: st.DrawFn,
    family: str | Sequence[str] | None = None,
    domain: Fixed[Domain] = None,
    *,
    min_size: int = 1,
    max_size: int = 6,
    form: str | Sequence[str] = "raw",
    smoothness: float = -1,
    boundary: str | None = None,
) -> Basis:
    """Return a strategy for bases of one family, of one among several, or of any but "indicator".

    The families that do not live on `domain` are left out. `form` is a form or several. The functions have at
    least `smoothness` continuous derivatives, and satisfy the `boundary` condition if one is named.
    """
    known = catalogue.known_families()
    if family is None:
        family = list(
            dict.fromkeys(name for name in (*POLYNOMIAL, *TRIGONOMETRIC, *known) if name != "indicator")
        )
    names = [one_of(name, "basis", known) for name in _listed(family)]
    span = None if domain is None else Interval.of(_drawn(draw, domain, st.nothing()))
    suitable = [
        name for name in names if _suits(known[name], span and _infinite_ends(span), smoothness, boundary)
    ]
    if not suitable:
        raise InputError(f"none of the families {', '.join(names)} has this domain, smoothness and boundary")
    name = draw(st.sampled_from(suitable))
    if span is None:
        ends = _infinite_ends(known[name](size=1).domain)  # type: ignore[call-arg]
        span = draw((intervals(), _half_lines(), _LINE)[ends])
    size = draw(_counts(min_size, max_size, "size"))
    arguments = catalogue.arguments_of(known[name])
    options = {option: draw(values) for option, values in _options(span).items() if option in arguments}
    if boundary and "boundary" in arguments:
        options["boundary"] = boundary
    basis = catalogue.make_basis(name, size, span, draw(st.sampled_from(_listed(form))), **options)
    assume(boundary is None or basis.satisfies(boundary))
    return basis


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


@cache
def _suits(
    family: Callable[..., Basis], infinite_ends: int | None, smoothness: float, boundary: str | None
) -> bool:
    """Return whether a member of a family that is large enough to show its nature has these properties."""
    arguments = catalogue.arguments_of(family)
    domain = None if infinite_ends is None else Interval.of([(-1, 1), "half-line", "line"][infinite_ends])
    options: dict[str, Any] = {"domain": domain} if domain and "domain" in arguments else {}
    if "breakpoints" in arguments:
        options["breakpoints"] = ["1/2"]
    if "boundary" in arguments:
        options["boundary"] = boundary
    try:
        basis = family(size=8, **options)
    except InputError:
        return False
    if domain is not None and basis.domain != domain:
        return False
    return (smoothness < 0 or basis.smoothness >= smoothness) and (
        boundary is None or basis.satisfies(boundary)
    )


@st.composite
def weights(
    draw: st.DrawFn, max_degree: int = 3, *, nonnegative: bool = False, polynomial: bool = True
) -> sympy.Expr:
    """Return a strategy for weights in `Symbol("x")` other than 0: polynomials with small whole coefficients.

    A `nonnegative` one is a square. If not `polynomial`, it may have a factor exp(−x²), cos(x)² or |x|.
    """
    degree = draw(st.integers(0, whole(max_degree, "max_degree", 0) // (1 + nonnegative)))
    leading = draw(st.sampled_from([1, -1, 2, -2, 3, -3]))
    weight = sympy.Poly([leading, *(draw(_ENTRIES) for _ in range(degree))], PLAIN_X).as_expr()
    factors = [1] if polynomial else [1, sympy.exp(-(PLAIN_X**2)), sympy.cos(PLAIN_X) ** 2, abs(PLAIN_X)]
    return weight ** (1 + nonnegative) * draw(st.sampled_from(factors))


@st.composite
def trees(
    draw: st.DrawFn, dimension: Fixed[int] = None, *, min_dimension: int = 1, max_dimension: int = 4
) -> DimensionTree:
    """Return a strategy for dimension trees of any shape, with two or three children a node, in any order."""
    count = _drawn(draw, dimension, _counts(min_dimension, max_dimension, "dimension"))
    parts: list[Any] = list(draw(st.permutations(range(whole(count, "the dimension", 1)))))
    while len(parts) > 1:
        arity = draw(st.integers(2, min(3, len(parts))))
        start = draw(st.integers(0, len(parts) - arity))
        parts[start : start + arity] = [parts[start : start + arity]]
    return DimensionTree.from_nested(parts)


def _filler(draw: st.DrawFn) -> Callable[[Sequence[int]], Array]:
    """Return a source of arrays of small whole numbers, which every arithmetic holds exactly.

    They come from one seed, so they stay generic while the shape and the ranks shrink; then they shrink to 0 and 1.
    """
    low, high = draw(st.sampled_from([(0, 1), (-1, 1), (-2, 3), (-3, 2), (-3, 3)]))
    generator = np.random.default_rng(draw(st.integers(0, 2**16)))
    return lambda shape: generator.integers(low, high, shape, endpoint=True)


def _shapes(dimension: int | None, max_size: int, max_dimension: int) -> st.SearchStrategy[list[int]]:
    return st.lists(
        _counts(1, max_size, "size"), min_size=dimension or 1, max_size=dimension or max_dimension
    )


@st.composite
def tensors(
    draw: st.DrawFn,
    shape: Fixed[Sequence[int]] = None,
    tree: Fixed[DimensionTree] = None,
    *,
    max_dimension: int = 4,
    max_size: int = 3,
    max_rank: int = 3,
    outputs: Fixed[int] = 1,
    arithmetic: Arithmetic | None = None,
    digits: int | None = None,
) -> TreeTensor:
    """Return a strategy for tree tensors with small whole numbers in their cores; by default in `RATIONALS`."""
    filled, most = _filler(draw), draw(_counts(1, max_rank, "rank"))
    outputs, exponent = _drawn(draw, outputs, st.just(1)), draw(st.integers(-2, 2))
    tree = _drawn(draw, tree, st.none())
    sizes = _drawn(draw, shape, _shapes(tree and tree.dimension, max_size, max_dimension))
    tree = tree or draw(trees(len(sizes)))
    if tree.dimension != len(sizes):
        raise MismatchError(f"a tree of {tree.dimension} variables cannot hold the shape {tuple(sizes)}")
    ranks = [*np.clip(most + np.minimum(filled([len(tree) - 1]), 0), 1, most), outputs]
    cores = [
        filled([*([ranks[child] for child in children] or [sizes[variable]]), rank])
        for children, variable, rank in zip(tree.children, tree.variable, ranks, strict=True)
    ]
    return TreeTensor(tree, cores, chosen(arithmetic, digits, RATIONALS), exponent)


@st.composite
def cp_tensors(
    draw: st.DrawFn,
    shape: Fixed[Sequence[int]] = None,
    *,
    max_dimension: int = 4,
    max_size: int = 3,
    max_rank: int = 3,
    arithmetic: Arithmetic | None = None,
    digits: int | None = None,
) -> CPTensor:
    """Return a strategy for CP tensors with small whole numbers in their factors; by default in `RATIONALS`."""
    filled = _filler(draw)
    sizes, rank = (
        _drawn(draw, shape, _shapes(None, max_size, max_dimension)),
        draw(_counts(1, max_rank, "rank")),
    )
    return CPTensor([filled((size, rank)) for size in sizes], chosen(arithmetic, digits, RATIONALS))


def _bases_on(
    draw: st.DrawFn, domains: Fixed[Sequence[Domain]], max_dimension: int, options: dict[str, Any]
) -> list[Basis]:
    spans = _drawn(draw, domains, st.lists(st.none(), min_size=1, max_size=max_dimension))
    if listed_domains(spans) is None:
        raise InputError(f"domains is a list with one interval for each variable, not {spans!r}")
    return [draw(bases(domain=span, **options)) for span in spans]


@st.composite
def functions(
    draw: st.DrawFn,
    domains: Fixed[Sequence[Domain]] = None,
    family: str | Sequence[str] | None = POLYNOMIAL,
    tree: Fixed[DimensionTree] = None,
    *,
    max_dimension: int = 3,
    max_size: int = 3,
    max_rank: int = 2,
    arithmetic: Arithmetic | None = None,
    digits: int | None = None,
    **options: Any,
) -> TreeFunction:
    """Return a strategy for tree functions, each with its own tree and bases; by default in `RATIONALS`.

    `domains` has one interval for each variable. Other options, such as `boundary`, go to `bases`.
    """
    tree = _drawn(draw, tree, st.none())
    if domains is None and tree:
        domains = cast(list[Domain], [None] * tree.dimension)
    chosen_bases = _bases_on(draw, domains, max_dimension, options | {"family": family, "max_size": max_size})
    shape = [basis.size for basis in chosen_bases]
    return TreeFunction(
        draw(tensors(shape, tree, max_rank=max_rank, arithmetic=arithmetic, digits=digits)), chosen_bases
    )


@st.composite
def cp_functions(
    draw: st.DrawFn,
    domains: Fixed[Sequence[Domain]] = None,
    family: str | Sequence[str] | None = POLYNOMIAL,
    *,
    max_dimension: int = 3,
    max_size: int = 3,
    max_rank: int = 2,
    arithmetic: Arithmetic | None = None,
    digits: int | None = None,
    **options: Any,
) -> CPFunction:
    """Return a strategy for CP functions, with the arguments of `functions`."""
    chosen_bases = _bases_on(draw, domains, max_dimension, options | {"family": family, "max_size": max_size})
    shape = [basis.size for basis in chosen_bases]
    return CPFunction(
        draw(cp_tensors(shape, max_rank=max_rank, arithmetic=arithmetic, digits=digits)), chosen_bases
    )
