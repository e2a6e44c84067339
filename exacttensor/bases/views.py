"""Views of a basis and its integrals that print as text, LaTeX or JSON, and render in Jupyter."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import sympy
from flint import arb

from exacttensor.arithmetic.choice import checked_digits
from exacttensor.arithmetic.printing import PrintsInFull
from exacttensor.bases.arguments import Orders
from exacttensor.bases.cells.bands import COLUMN, ROW, Band
from exacttensor.bases.exact.display import (
    CORNER,
    check_length,
    corner,
    entries,
    grid_latex,
    grid_text,
    written,
)
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.bases.exact.symmetric import ExactTensor
from exacttensor.bases.integrals.breakpoints import derivative_of
from exacttensor.bases.interval import Interval, Levels
from exacttensor.bases.parameters import PLAIN_X
from exacttensor.formulas.symbols import X

_PLAIN_I, _PLAIN_J = sympy.symbols("i j")


class Shown(Protocol):
    """What the views need of a `Basis`."""

    size: int
    domain: Interval

    @property
    def title(self) -> str: ...
    def expression(self, i: int, x: sympy.Expr) -> sympy.Expr: ...
    def matrix(self, weight: sympy.Expr, derivatives: Orders) -> ExactMatrix: ...
    def products(self, order: int, weight: sympy.Expr) -> ExactTensor: ...
    def to_record(self) -> dict[str, Any]: ...
    def _bands(self, weight: sympy.Expr, orders: Orders) -> list[Band]: ...


class View(PrintsInFull, ABC):
    """`str` gives all of it as text; `repr` and Jupyter show as much as fits a screen."""

    @abstractmethod
    def latex(self) -> str:
        """Return LaTeX for math mode."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """Return JSON data in which every entry and formula is a string."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"


def _aligned(lines: list[str]) -> str:
    return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"


@dataclass(frozen=True, repr=False)
class Families(View):
    """The names of the families, each with the first line of its docstring."""

    classes: Mapping[str, type]

    def to_json(self) -> dict[str, Any]:
        return {name: (family.__doc__ or "").partition("\n")[0] for name, family in self.classes.items()}

    def __str__(self) -> str:
        width = max(map(len, self.classes))
        return "\n".join(f"{name:{width}}  {summary}" for name, summary in self.to_json().items())

    def latex(self) -> str:
        return _aligned([rf"&\texttt{{{name}}}" for name in self.classes])


@dataclass(frozen=True, repr=False)
class Products(View):
    """The integrals of products of `order` functions that are not zero, with their indices ascending."""

    basis: Shown
    weight: sympy.Expr
    order: int
    digits: int | None = None

    def _written(self, latex: bool = False) -> dict[tuple[int, ...], str]:
        tensor = self.basis.products(self.order, self.weight)
        rows, columns = tensor.unfolding.shape
        grid = entries(tensor.unfolding, range(rows), range(columns), self.digits, latex)
        return {indices: grid[i][j] for indices, i, j in tensor.support()}

    def __str__(self) -> str:
        weight = "" if self.weight == 1 else f"({self.weight}) "
        factors = " ".join(f"φ{index}" for index in "ijkl"[: self.order])
        lines = (f"{' '.join(map(str, indices))}:  {value}" for indices, value in self._written().items())
        return "\n".join(
            [f"∫ {weight}{factors} dx for the {self.basis.title}", *lines, "otherwise:  0, or by symmetry"]
        )

    def latex(self) -> str:
        relation = "=" if self.digits is None else r"\approx"
        return _aligned(
            [
                f"I_{{{','.join(map(str, at))}}} &{relation} {value}"
                for at, value in self._written(True).items()
            ]
        )

    def to_json(self) -> dict[str, Any]:
        listed = [{"indices": list(indices), "value": value} for indices, value in self._written().items()]
        return {
            "basis": self.basis.to_record(),
            "weight": str(self.weight),
            "digits": self.digits,
            "entries": listed,
        }


@dataclass(frozen=True, repr=False)
class Functions(View):
    """The functions of a basis, exact or with coefficients of `digits` digits."""

    basis: Shown
    digits: int | None = None

    def _written(self, count: int, latex: bool = False) -> list[str]:
        count = min(count, self.basis.size)
        functions, terms = [], 0
        for i in range(count):
            functions.append(self.basis.expression(i, X))
            own = sum(len(part.args) for part in functions[-1].atoms(sympy.Add)) or 1
            terms += own
            least = terms + own * (count - 1 - i)  # later functions are no shorter
            check_length("lower the size", least, least * (self.digits or 0))
        if self.digits is not None:
            functions = [sympy.nfloat(function, checked_digits(self.digits)) for function in functions]
        return [written(function, latex) for function in functions]

    def __str__(self) -> str:
        lines = (f"φ{i} = {function}" for i, function in enumerate(self._written(self.basis.size)))
        return "\n".join([f"The {self.basis.title}", *lines])

    def latex(self, count: int | None = None) -> str:
        functions = self._written(count or self.basis.size, latex=True)
        lines = [rf"\varphi_{{{i}}} &= {function}" for i, function in enumerate(functions)]
        return _aligned(lines + [r"&\;\;\vdots"] * (len(lines) < self.basis.size))

    def _repr_latex_(self) -> str:
        return f"$${self.latex(CORNER)}$$"

    def to_json(self) -> dict[str, Any]:
        return {"basis": self.basis.to_record(), "functions": self._written(self.basis.size)}


@dataclass(frozen=True, repr=False)
class Integrals(View):
    """The matrix ∫ weight · φᵢ⁽ᵖ⁾ φⱼ⁽ᵠ⁾ dx of a basis, exact or as decimals of `digits` digits."""

    basis: Shown
    weight: sympy.Expr
    derivatives: Orders = (0, 0)
    digits: int | None = None

    @property
    def matrix(self) -> ExactMatrix:
        """The matrix itself."""
        return self.basis.matrix(self.weight, self.derivatives)

    @property
    def kind(self) -> str:
        """What the printed entries are: "exact", "balls" or "decimals"."""
        return "decimals" if self.digits is not None else "exact" if self.matrix.has_closed_form else "balls"

    def entry(self, i: int, j: int) -> "Entry":
        """Return one entry with its integrand. Indices start at 0."""
        self.matrix.check_indices(i, j)
        return Entry(self, i, j)

    def bands(self) -> "Bands":
        """Return the closed form of each band or entry in its indices, valid at every size."""
        return Bands(self, tuple(self.basis._bands(self.weight, self.derivatives)))

    def _heading(self, with_kind: bool = True) -> str:
        marks = ["′" * order if order < 3 else f"^({order})" for order in self.derivatives]
        weight = "" if self.weight == 1 else f"({self.weight}) "
        heading = f"∫ {weight}φi{marks[0]} φj{marks[1]} dx for the {self.basis.title}"
        notes = {
            "balls": "rigorous balls, as no closed form is known",
            "decimals": f"rounded to {self.digits} digits",
        }
        return f"{heading} ({notes.get(self.kind, 'exact')})" if with_kind else heading

    def _left_side(self) -> str:
        marks = ["'" * order if order < 3 else f"^{{({order})}}" for order in self.derivatives]
        weight = "" if self.weight == 1 else rf"\left({sympy.latex(self.weight)}\right)"
        start, end = map(sympy.latex, (self.basis.domain.start, self.basis.domain.end))
        return rf"\int_{{{start}}}^{{{end}}} {weight}\varphi_i{marks[0]} \varphi_j{marks[1]} \, dx"

    def _description(self) -> dict[str, Any]:
        return {
            "basis": self.basis.to_record(),
            "weight": str(self.weight),
            "derivatives": list(self.derivatives),
        }

    def _grid(self, latex: bool = False) -> list[list[str]]:
        return entries(self.matrix, range(self.basis.size), range(self.basis.size), self.digits, latex)

    def __str__(self) -> str:
        return f"{self._heading()}\n{grid_text(self._grid())}"

    def __repr__(self) -> str:
        return f"{self._heading()}\n{grid_text(corner(self.matrix, self.digits))}"

    def latex(self) -> str:
        return grid_latex(self._grid(latex=True))

    def _repr_latex_(self) -> str:
        relation = "=" if self.digits is None else r"\approx"
        return (
            f"$${self._left_side()} {relation} {grid_latex(corner(self.matrix, self.digits, latex=True))}$$"
        )

    def to_json(self) -> dict[str, Any]:
        return self._description() | {"kind": self.kind, "digits": self.digits, "matrix": self._grid()}


@dataclass(frozen=True, repr=False)
class Entry(View):
    """One integral of a matrix."""

    integrals: Integrals
    i: int
    j: int

    @property
    def integrand(self) -> sympy.Expr:
        """The weight times the two functions' derivatives, in `Symbol("x")`."""
        basis, (p, q) = self.integrals.basis, self.integrals.derivatives
        functions = [(basis.expression(self.i, X), p), (basis.expression(self.j, X), q)]
        factors = [derivative_of(f, basis.domain, order) if order else f for f, order in functions]
        return sympy.Mul(self.integrals.weight, *factors).xreplace({X: PLAIN_X})

    @property
    def value(self) -> sympy.Expr | arb:
        """A sympy constant, or a ball where there is no closed form."""
        return self.integrals.matrix.entry(self.i, self.j)

    def _value(self, latex: bool = False) -> str:
        places = range(self.i, self.i + 1), range(self.j, self.j + 1)
        return entries(self.integrals.matrix, *places, self.integrals.digits, latex)[0][0]

    def __str__(self) -> str:
        lines = (
            f"i = {self.i}, j = {self.j}",
            f"integrand: {written(self.integrand)}",
            f"value: {self._value()}",
        )
        return "\n".join([self.integrals._heading(), *lines])

    def latex(self) -> str:
        domain = self.integrals.basis.domain
        if isinstance(domain, Levels):
            left = rf"\sum_x {written(self.integrand, latex=True)}"
        else:
            left = written(sympy.Integral(self.integrand, (PLAIN_X, domain.start, domain.end)), latex=True)
        relation = "=" if self.integrals.digits is None else r"\approx"
        return f"{left} {relation} {self._value(latex=True)}"

    def to_json(self) -> dict[str, Any]:
        return self.integrals._description() | {
            "kind": self.integrals.kind,
            "entry": [self.i, self.j],
            "integrand": written(self.integrand),
            "value": self._value(),
        }


def _conditions(band: Band, latex: bool = False) -> str:
    def one(test: sympy.Basic) -> str:
        if isinstance(test.lhs, sympy.Mod):
            word = ("even", "odd")[test.rhs]
            return rf"{test.lhs.args[0]} \text{{ {word}}}" if latex else f"{test.lhs.args[0]} {word}"
        return written(test, latex) if latex else f"{test.lhs} {test.rel_op.replace('==', '=')} {test.rhs}"

    return (r",\ " if latex else ", ").join(map(one, band.conditions))


@dataclass(frozen=True, repr=False)
class Bands(View):
    """Disjoint cases for the entry (i, j); the entries that none covers are zero."""

    integrals: Integrals
    cases: tuple[Band, ...]

    @property
    def symmetric(self) -> bool:
        """Whether the cases describe j ≥ i only, since the rest mirrors them."""
        return self.integrals.derivatives[0] == self.integrals.derivatives[1]

    def at(self, i: int, j: int) -> sympy.Expr:
        """Return the entry (i, j) by its formula, also beyond the size of the basis."""
        indices = dict(zip((ROW, COLUMN), sorted((i, j)) if self.symmetric else (i, j), strict=True))
        met = (formula for tests, formula in self.cases if all(test.subs(indices) for test in tests))
        return next(met, sympy.S.Zero).subs(indices).doit()

    def to_sympy(self, i: sympy.Expr = _PLAIN_I, j: sympy.Expr = _PLAIN_J) -> sympy.Expr:
        """Return the entry (i, j) as one `Piecewise` expression, by default in `Symbol("i")` and `Symbol("j")`."""
        cases = [*self.cases, *(band.transposed() for band in self.cases if self.symmetric)]
        pieces = dict.fromkeys((formula, sympy.And(*tests)) for tests, formula in cases)
        return sympy.Piecewise(*pieces, (0, True)).xreplace({ROW: sympy.S(i), COLUMN: sympy.S(j)})

    def band(self, offset: int = 0, i: sympy.Expr = _PLAIN_I) -> sympy.Expr:
        """Return the entry (i, i + offset) as a sympy expression, by default in `Symbol("i")`."""
        first = max(-offset, 0)  # of the rows that reach this band
        formula = self.to_sympy(ROW + first, ROW + first + offset)
        return sympy.factor_terms(formula.xreplace({ROW: sympy.S(i) - first}))

    def __str__(self) -> str:
        lines = [f"{_conditions(band)}:  {band.formula}" for band in self.cases]
        lines += ["j < i:  by symmetry"] * self.symmetric
        return "\n".join([self.integrals._heading(with_kind=False), *lines, "otherwise:  0"])

    def latex(self) -> str:
        lines = [f"{sympy.latex(band.formula)} & {_conditions(band, latex=True)}" for band in self.cases]
        lines += [r"\text{by symmetry} & j < i"] * self.symmetric + [r"0 & \text{otherwise}"]
        return self.integrals._left_side() + " = \\begin{cases}\n" + " \\\\\n".join(lines) + "\n\\end{cases}"

    def to_json(self) -> dict[str, Any]:
        bands = [{"where": _conditions(band), "formula": str(band.formula)} for band in self.cases]
        return self.integrals._description() | {"symmetric": self.symmetric, "bands": bands}
