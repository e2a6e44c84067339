"""N digits as users hold them: the boundary between handed-out numbers and those that the library works in.

Behind it, an arithmetic may keep whatever is fastest, and may need its `context()`. In front of it, every array
holds `Real` or `Complex` numbers, which need none. The only ways across are `array` and `export`.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ClassVar

from exacttensor.arithmetic.interface import Arithmetic, Array, Axis, Floating, Scalar


def _across(name: str, arrays: int = 1) -> Callable[..., Any]:
    """Return a working primitive with its first `arrays` arguments taken in, and its results handed out."""

    def method(self: "UserDigits", *arguments: Any, **options: Any) -> Any:
        work = self.working
        found = getattr(work, name)(*map(self._taken, arguments[:arrays]), *arguments[arrays:], **options)
        return tuple(map(work.export, found)) if isinstance(found, tuple) else work.export(found)

    method.__name__, method.__doc__ = name, getattr(Floating, name).__doc__
    return method


class UserDigits(Floating):
    """What `floating(digits)` returns. It equals its `working` arithmetic, and gives the same values."""

    def __init__(self, working: Floating) -> None:
        self._working, self.digits = working, working.digits

    @property
    def working(self) -> Floating:
        return self._working

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Arithmetic) and self.working == other.working

    def __hash__(self) -> int:
        return hash(self.working)

    def __repr__(self) -> str:
        backend = ", 'mpmath'" if self.name == "mpmath" else ""
        return f"floating({self.digits}{backend}){'.complex' * self.is_complex}"

    def __str__(self) -> str:
        return str(self.working)

    name: ClassVar[Any] = property(lambda self: self.working.name)
    is_complex: ClassVar[Any] = property(lambda self: self.working.is_complex)
    bits: Any = property(lambda self: self.working.bits)
    real: Any = property(lambda self: UserDigits(self.working.real))
    complex: Any = property(lambda self: UserDigits(self.working.complex))

    def _taken(self, values: Any) -> Any:
        return self.working.array(values)[()]

    def export(self, values: Any) -> Any:
        return self.working.export(values)

    def from_working(self, values: Any) -> Any:
        return self.export(values)

    def context(self) -> AbstractContextManager[Any]:
        return self.working.context()

    def scalar(self, value: Any) -> Scalar:
        return self.export(self.working.scalar(value))

    def array(self, values: Any) -> Array:
        rounded = self.working.array(values)
        rounded[...] = self.export(rounded)
        return rounded

    def _power_of_two(self, exponent: int) -> Scalar:
        return self.export(self.working._power_of_two(exponent))

    def to_float(self, values: Any) -> Array:
        return self.working.to_float(values)

    def sign(self, values: Any) -> Array:
        return self.working.sign(self._taken(values))

    def pack(self, values: Array) -> Array:
        return self.working.pack(values)

    def split(self, values: Any, axis: Axis = None) -> tuple[Array, Array]:
        mantissas, exponents = self.working.split(self._taken(values), axis)
        return self.export(mantissas), exponents

    def _apply(self, function: str, values: Any) -> Any:
        return self.export(self.working._apply(function, self._taken(values)))

    unpack = _across("unpack", 0)
    ldexp = _across("ldexp")
    conjugate = _across("conjugate")
    real_part = _across("real_part")
    imaginary_part = _across("imaginary_part")
    matmul = _across("matmul", 2)
    _solve = _across("_solve", 2)
    ldl = _across("ldl")
    qr = _across("qr")
    triangle = _across("triangle")
    svd = _across("svd")
    eigh = _across("eigh")
