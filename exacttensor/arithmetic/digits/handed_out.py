"""The numbers that users get at N digits: mpmath's `mpf` and `mpc`, carrying a precision of their own.

They compute with mpmath's stateless functions, so they read no process-wide setting and need no lock. A result has
the precision of its more precise operand. numpy applies a ufunc to an array of objects by calling the method of
that name, which is why `sin`, `arctan2` and the rest are methods.
"""

import copyreg
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import cache
from numbers import Complex as AnyComplex
from numbers import Integral, Rational
from typing import Any, TypeAlias

import mpmath
import numpy as np
from flint import acb, arb, fmpq, fmpz
from mpmath import libmp

from exacttensor.arithmetic.conversion import nearest
from exacttensor.checks import whole

Raw: TypeAlias = tuple[int, int, int, int]
"""mpmath's (sign, mantissa, exponent, length of the mantissa)."""

_EXTRA = 32
"""The bits added to an intermediate value."""

_new = object.__new__


@cache
def mpmath_context(bits: int) -> Any:
    """Return a private mpmath context, so that the caller's precision is neither read nor changed."""
    context = mpmath.mp.clone()
    context.prec = bits
    copyreg.pickle(context.mpf, lambda value: (_in_context, (tuple(map(int, value._mpf_)), bits)))
    return context


def _in_context(raw: Raw, bits: int) -> Any:
    return mpmath_context(bits).make_mpf(raw)


class _Precise:
    """What the real and the complex numbers share."""

    __slots__ = ()
    digits: int
    bits: int

    @property
    def context(self) -> Any:
        """Where mpmath and sympy look for a number's precision."""
        return mpmath_context(self.bits)

    def __repr__(self) -> str:
        return str(self)


class Real(_Precise, mpmath.mpf):
    """An `mpf` that prints `digits` digits and computes with `bits` bits, whatever mpmath's precision is.

    As in numpy, a function gives NaN outside its real domain. `Real(value, digits)` rounds a number or text.
    """

    __slots__ = ("bits", "digits")

    def __new__(cls, value: Any, digits: int) -> "Real":
        bits = libmp.dps_to_prec(digits := whole(digits, "digits", 1))
        return real(nearest(value, bits), digits, bits)

    def __reduce__(self) -> tuple[Any, ...]:
        return real, (tuple(map(int, self._mpf_)), self.digits, self.bits)

    __hash__ = mpmath.mpf.__hash__

    def __str__(self) -> str:
        return libmp.to_str(self._mpf_, self.digits)

    def __format__(self, specification: str) -> str:
        return format(Decimal(str(self)), specification) if specification else str(self)

    def __float__(self) -> float:
        return libmp.to_float(self._mpf_, rnd="n")

    def as_integer_ratio(self) -> tuple[int, int]:
        if not mpmath.isfinite(self):
            raise ValueError(f"{self} is no ratio of integers")
        numerator, denominator = libmp.to_rational(self._mpf_)
        return int(numerator), int(denominator)

    def __trunc__(self) -> int:
        return int(self)

    def __floor__(self) -> int:
        return int(libmp.to_int(self._mpf_, "f"))

    def __ceil__(self) -> int:
        return int(libmp.to_int(self._mpf_, "c"))

    def __round__(self, places: int | None = None) -> Any:
        exact = Fraction(*self.as_integer_ratio())
        return round(exact) if places is None else self * 0 + round(exact, places)

    def __divmod__(self, other: Any) -> tuple["Real", "Real"]:
        return self // other, self % other

    @property
    def imag(self) -> "Real":
        return real(libmp.fzero, self.digits, self.bits)


class Complex(_Precise, mpmath.mpc):
    """An `mpc` that prints `digits` digits and computes with `bits` bits, whatever mpmath's precision is."""

    __slots__ = ("bits", "digits")

    def __new__(cls, value: Any, digits: int) -> "Complex":
        parts = (value.real, value.imag) if isinstance(value, AnyComplex) else (value, 0)
        first, second = (Real(part, digits) for part in parts)
        return complex_((first._mpf_, second._mpf_), first.digits, first.bits)

    def __reduce__(self) -> tuple[Any, ...]:
        return complex_, (tuple(tuple(map(int, part)) for part in self._mpc_), self.digits, self.bits)

    __hash__ = mpmath.mpc.__hash__

    def __str__(self) -> str:
        return f"({libmp.mpc_to_str(self._mpc_, self.digits)})"

    def __format__(self, specification: str) -> str:
        if not specification:
            return str(self)
        return f"{self.real:{specification}}{'-' if self.imag < 0 else '+'}{abs(self.imag):{specification}}j"

    def __complex__(self) -> complex:
        return complex(self.real, self.imag)

    def __abs__(self) -> Real:
        return real(libmp.mpc_abs(self._mpc_, self.bits, "n"), self.digits, self.bits)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, AnyComplex):
            return NotImplemented
        return bool(self.real == other.real and self.imag == other.imag)

    @property
    def real(self) -> Real:
        return real(self._mpc_[0], self.digits, self.bits)

    @property
    def imag(self) -> Real:
        return real(self._mpc_[1], self.digits, self.bits)


def real(raw: Raw, digits: int, bits: int) -> Real:
    """Return mpmath's raw number as a `Real`, without rounding."""
    number = _new(Real)
    number._mpf_, number.digits, number.bits = raw, digits, bits
    return number


def complex_(raw: tuple[Raw, Raw], digits: int, bits: int) -> Complex:
    """Return a pair of mpmath's raw numbers as a `Complex`, without rounding."""
    number = _new(Complex)
    number._mpc_, number.digits, number.bits = raw, digits, bits
    return number


def _raw(value: Any, bits: int) -> Raw | None:
    """Return a real operand, exactly if it is binary. A ball is left to flint, which keeps its radius."""
    if isinstance(value, float):
        return libmp.from_float(value)
    if isinstance(value, int | Integral | fmpz | np.bool_):
        return libmp.from_int(int(value))
    if isinstance(value, Rational | fmpq):
        return libmp.from_rational(int(value.numerator), int(value.denominator), bits + _EXTRA, "n")
    if isinstance(value, np.floating):
        return libmp.from_npfloat(value)
    if isinstance(value, Decimal):
        return libmp.from_Decimal(value, bits + _EXTRA, "n")
    if isinstance(value, mpmath.mp.constant):
        return value(prec=bits + _EXTRA)._mpf_
    return None if isinstance(value, arb) else getattr(value, "_mpf_", None)


def _raw_pair(value: Any, bits: int) -> tuple[Raw | None, Raw | None]:
    if isinstance(value, complex | np.complexfloating):
        return _raw(value.real, bits), _raw(value.imag, bits)
    if isinstance(value, acb):
        return None, None
    return getattr(value, "_mpc_", None) or (_raw(value, bits), libmp.fzero)


def _binary(
    on_reals: Callable[..., Raw], on_pairs: Any = None, reflected: bool = False
) -> Callable[..., Any]:
    """Return a method of two operands, from mpmath's functions for real and for complex numbers."""

    def method(self: Any, other: Any) -> Any:
        finer = other if isinstance(other, _Precise) and other.bits > self.bits else self
        digits, bits = finer.digits, finer.bits
        if isinstance(self, Real):
            raw = other._mpf_ if type(other) is Real else _raw(other, bits)
            if raw is not None:
                if (
                    type(other) is mpmath.mpf
                ):  # the length of its mantissa is all that is known of its precision
                    bits = max(bits, raw[3])
                left, right = (raw, self._mpf_) if reflected else (self._mpf_, raw)
                try:
                    return real(on_reals(left, right, bits, "n"), digits, bits)
                except libmp.ComplexResult:
                    return real(libmp.fnan, digits, bits)
        pairs = _raw_pair(self, bits), _raw_pair(other, bits)
        if on_pairs is None or pairs[1][0] is None:
            return NotImplemented
        return complex_(on_pairs(*pairs[:: -1 if reflected else 1], bits, "n"), digits, bits)

    return method


def _comparison(test: Callable[[Raw, Raw], bool]) -> Callable[..., Any]:
    def method(self: Real, other: Any) -> Any:
        if type(other) is Real:
            return test(self._mpf_, other._mpf_)
        if isinstance(other, Fraction | fmpq):
            scaled = libmp.mpf_mul(self._mpf_, libmp.from_int(int(other.denominator)))
            return test(scaled, libmp.from_int(int(other.numerator)))
        if isinstance(other, complex) and test is libmp.mpf_eq:
            return self == other.real and not other.imag
        raw = _raw(other, self.bits)
        return NotImplemented if raw is None else test(self._mpf_, raw)

    return method


def _on_real(function: Callable[..., Raw]) -> Callable[[Real], Real]:
    def method(self: Real) -> Real:
        try:
            return real(function(self._mpf_, self.bits, "n"), self.digits, self.bits)
        except libmp.ComplexResult:
            return real(libmp.fnan, self.digits, self.bits)

    return method


def _on_complex(function: Callable[..., Any]) -> Callable[[Complex], Complex]:
    return lambda self: complex_(function(self._mpc_, self.bits, "n"), self.digits, self.bits)


def _by_formula(formula: Callable[..., Real]) -> Callable[..., Real]:
    """Return a method that evaluates a formula at twice the precision, which bears its cancellation."""

    def method(self: Real, *others: Any) -> Real:
        value = formula(real(self._mpf_, self.digits, 2 * self.bits + _EXTRA), *others)
        return real(libmp.mpf_pos(value._mpf_, self.bits, "n"), self.digits, self.bits)

    return method


def _floor_divide(left: Raw, right: Raw, bits: int, rounding: str) -> Raw:
    return libmp.mpf_floor(libmp.mpf_div(left, right, bits, "f"), bits, rounding)


def _tiny(x: Real) -> bool:
    """Say whether x² is lost beside 1."""
    return bool(2 * mpmath.mag(x) < -x.bits)


_FORMULAS: dict[str, Callable[..., Real]] = {
    "expm1": lambda x: x if _tiny(x) else x.exp() - 1,
    "log1p": lambda x: x if _tiny(x) else (1 + x).log(),
    "exp2": lambda x: 2**x,
    "log2": lambda x: x.log() / (x.imag + 2).log(),
    "log10": lambda x: x.log() / (x.imag + 10).log(),
    "cbrt": lambda x: -(-x).cbrt() if x < 0 else _on_real(libmp.mpf_cbrt)(x),
    "fmod": lambda x, y: -(-x % abs(y)) if x < 0 else x % abs(y),
    **dict.fromkeys(("radians", "deg2rad"), lambda x: x * mpmath.pi / 180),
    **dict.fromkeys(("degrees", "rad2deg"), lambda x: x * 180 / mpmath.pi),
}


def _install() -> None:
    """Give both classes their operators, and the methods that numpy's ufuncs call."""
    reals: dict[str, Any] = {name: _by_formula(formula) for name, formula in _FORMULAS.items()}
    pairs: dict[str, Any] = {"conjugate": _on_complex(libmp.mpc_conjugate)}
    operators = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "pow": "pow"}
    for prefix, reflected in (("", False), ("r", True)):
        for name, theirs in operators.items():
            method = _binary(getattr(libmp, f"mpf_{theirs}"), getattr(libmp, f"mpc_{theirs}"), reflected)
            reals[f"__{prefix}{name}__"] = pairs[f"__{prefix}{name}__"] = method
        reals[f"__{prefix}mod__"] = _binary(libmp.mpf_mod, reflected=reflected)
        reals[f"__{prefix}floordiv__"] = _binary(_floor_divide, reflected=reflected)
    for name in ("eq", "lt", "le", "gt", "ge"):
        reals[f"__{name}__"] = _comparison(getattr(libmp, f"mpf_{name}"))
    waves = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    functions = {name: name for name in ("sqrt", "exp", "log", *waves)} | {f"arc{w}": f"a{w}" for w in waves}
    for name, theirs in (functions | {"__neg__": "neg", "__pos__": "pos"}).items():
        reals[name] = _on_real(getattr(libmp, f"mpf_{theirs}"))
        pairs[name] = _on_complex(getattr(libmp, f"mpc_{theirs}"))
    reals |= dict.fromkeys(("__abs__", "fabs"), _on_real(libmp.mpf_abs))
    reals["rint"] = _on_real(libmp.mpf_nint)
    reals |= {"arctan2": _binary(libmp.mpf_atan2), "hypot": _binary(libmp.mpf_hypot)}
    for kind, methods in ((Real, reals), (Complex, pairs)):
        for name, method in methods.items():
            setattr(kind, name, method)


_install()
