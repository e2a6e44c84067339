"""The whole-array primitives that every algorithm is written against.

Arrays are numpy arrays: float64, or object arrays of the arithmetic's own scalars. Indexing, reshaping, `sum`
and `+ - * /` are therefore numpy's. flint keeps its precision in a process-wide setting, so code that applies
those operators does so inside `with arithmetic.context():`. The primitives set the precision themselves.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from exacttensor.errors import InputError, MismatchError, SingularError

Array: TypeAlias = NDArray[Any]
Scalar: TypeAlias = Any
Shape: TypeAlias = int | Sequence[int]
Axis: TypeAlias = int | tuple[int, ...] | None

FLOAT_DIGITS = 17
"""The significant digits that tell any two float64 values apart."""


COMPLEX_TWINS: dict[str, Callable[[Any], "Floating"]] = {}
"""By the name of a real arithmetic, what makes its complex one. Those derive from it, so they enter themselves."""


def elementwise(function: Callable[[Any], Any], values: Any, dtype: Any = object) -> Array:
    """Return an array of `function` applied to each entry of `values`, with the same shape."""
    values = np.asarray(values, dtype=object)
    return np.fromiter(map(function, values.ravel().tolist()), dtype, values.size).reshape(values.shape)


def once_each(function: Callable[..., Array], *arrays: Sequence[Array]) -> list[Array]:
    """Map a function over lists of arrays; places that hold the same array objects share one result."""
    places = list(zip(*arrays, strict=True))
    keys = [tuple(map(id, arguments)) for arguments in places]
    distinct = dict(zip(keys, places, strict=True))
    results = {key: function(*arguments) for key, arguments in distinct.items()}
    return [results[key] for key in keys]


def once_per_content(function: Callable[[Array], Array], arrays: Sequence[Array]) -> list[Array]:
    """Map a function that is slow per entry; arrays of the same bytes, or the very same objects, share a result.

    Floats are not worth comparing.
    """
    firsts: dict[Any, Array] = {}
    keys = (id(one) if one.dtype == np.float64 else (one.dtype, one.shape, one.tobytes()) for one in arrays)
    return once_each(function, list(map(firsts.setdefault, keys, arrays)))


class Arithmetic(ABC):
    """A number system. Instances are immutable, hashable and picklable."""

    name: ClassVar[str]
    dtype: ClassVar[Any] = object
    is_complex: ClassVar[bool] = False

    @abstractmethod
    def scalar(self, value: Any) -> Scalar:
        """Return `value` rounded once: an int, float, Fraction, fmpq, mpf, arb, decimal text or sympy constant.

        A float is its exact binary value. Non-finite values are refused, and complex ones in a real arithmetic.
        """

    @abstractmethod
    def _power_of_two(self, exponent: int) -> Scalar:
        """Return 2^exponent."""

    @property
    def bits(self) -> int:
        """The length of a mantissa. Exact arithmetic has none."""
        raise AttributeError(f"{self} have no mantissa")

    @property
    def working(self) -> Any:
        """The equal arithmetic that the library computes in, whose scalars may need `context()`."""
        return self

    def from_working(self, values: Any) -> Any:
        """Return values of `working` as this arithmetic holds them."""
        return values

    @property
    def real(self) -> Any:
        """The arithmetic of this one's real parts."""
        return self

    @property
    def complex(self) -> "Floating":
        """The arithmetic of complex numbers with parts in this one."""
        if self.is_complex or self.name in COMPLEX_TWINS:
            return COMPLEX_TWINS[self.real.name](self)
        raise InputError(f"there are no complex numbers in {self}; use float64 or floating(digits)")

    def context(self) -> AbstractContextManager[Any]:
        """Return a context in which numpy's operators on this arithmetic's arrays work at its precision."""
        return nullcontext()

    def spec(self) -> dict[str, Any]:
        """Return JSON data from which `from_spec` rebuilds this arithmetic."""
        return {"name": self.name, "digits": getattr(self, "digits", None)}

    def array(self, values: Any) -> Array:
        """Return a new array of `values`, each rounded once as by `scalar`."""
        with self.context():
            return elementwise(self.scalar, values, self.dtype)

    @property
    def has_limbs(self) -> bool:
        """Whether large arrays can be `LimbArray`s, which `matmul` multiplies on BLAS."""
        return False

    def lifted(self, values: Any) -> Any:
        """Return an array of this arithmetic in the form that is quickest to multiply: a large one in limbs."""
        return values

    def held(self, values: Any) -> Any:
        """Return `array(values)`, but already `lifted` where that takes less time."""
        return self.array(values)

    def zeros(self, shape: Shape) -> Array:
        return np.full(shape, self.scalar(0), dtype=self.dtype)

    def ones(self, shape: Shape) -> Array:
        return np.full(shape, self.scalar(1), dtype=self.dtype)

    def eye(self, rows: int, columns: int | None = None) -> Array:
        identity = self.zeros((rows, rows if columns is None else columns))
        np.fill_diagonal(identity, self.scalar(1))
        return identity

    @abstractmethod
    def export(self, values: Any) -> Any:
        """Return an array or scalar as users get it: float, `Real`, `Fraction` or `arb`."""

    @abstractmethod
    def to_float(self, values: Any) -> Array:
        """Return the nearest float64 values; tiny ones become zero, and huge ones raise `RangeError`."""

    @abstractmethod
    def pack(self, values: Array) -> Array:
        """Return a plain numeric array from which `unpack` restores `values` bit for bit."""

    @abstractmethod
    def unpack(self, packed: Array) -> Array:
        """Invert `pack`."""

    @abstractmethod
    def sign(self, values: Any) -> Array:
        """Return −1, 0 or 1 for each entry, as integers."""

    @abstractmethod
    def split(self, values: Any, axis: Axis = None) -> tuple[Array, Array]:
        """Return (mantissas, exponents) with values = mantissas · 2^exponents, without rounding.

        Entries along `axis` (by default, all) share an exponent, chosen so that the largest mantissa lies in
        [1/2, 1); the exponents have the shape of `values.max(axis)`.
        """

    @abstractmethod
    def ldexp(self, values: Any, exponents: Any) -> Array:
        """Return values · 2^exponents, broadcast. In float64 an overflow raises `RangeError`."""

    @abstractmethod
    def matmul(self, left: Array, right: Array) -> Array:
        """Return the matrix product, with the batching and broadcasting of `numpy.matmul`."""

    def conjugate(self, values: Any) -> Any:
        """Return the complex conjugates. A real arithmetic returns `values` itself, at no cost."""
        return values

    def real_part(self, values: Any) -> Any:
        """Return the real parts, in the arithmetic `real`."""
        return values

    def imaginary_part(self, values: Any) -> Any:
        """Return the imaginary parts, in the arithmetic `real`."""
        return self.zeros(np.shape(values))[()]

    def adjoint(self, matrices: Array) -> Array:
        """Return the conjugate transpose of a matrix, or of each of a stack; a view in a real arithmetic."""
        return self.conjugate(matrices).swapaxes(-1, -2)

    def in_frame(self, matrices: Array, frame: Array) -> Array:
        """Return frameᴴ · M · frame for a matrix M, or for each of a stack."""
        return self.matmul(self.adjoint(frame), self.matmul(matrices, frame))

    def tensordot(self, left: Array, right: Array, axes: Any = 2) -> Array:
        """Return the contraction that `numpy.tensordot` describes, as one matrix product."""
        if isinstance(axes, int):
            axes = range(left.ndim - axes, left.ndim), range(axes)
        summed_left = [axis % left.ndim for axis in np.atleast_1d(axes[0]).tolist()]
        summed_right = [axis % right.ndim for axis in np.atleast_1d(axes[1]).tolist()]
        lengths = [left.shape[axis] for axis in summed_left]
        if lengths != [right.shape[axis] for axis in summed_right]:
            raise MismatchError(f"cannot contract shapes {left.shape} and {right.shape} over axes {axes}")
        kept_left = [axis for axis in range(left.ndim) if axis not in summed_left]
        kept_right = [axis for axis in range(right.ndim) if axis not in summed_right]
        rows, columns = [left.shape[a] for a in kept_left], [right.shape[a] for a in kept_right]
        inner = math.prod(lengths)
        return self.matmul(
            left.transpose(kept_left + summed_left).reshape(math.prod(rows), inner),
            right.transpose(summed_right + kept_right).reshape(inner, math.prod(columns)),
        ).reshape(rows + columns)

    def solve(self, matrix: Array, right: Array) -> Array:
        """Return x with matrix · x = right, for a vector or matrix `right`; raise `SingularError` if none."""
        if matrix.ndim != 2 or not len(matrix) == matrix.shape[1] == len(right):
            raise MismatchError(f"cannot solve a system of shape {matrix.shape} for shape {right.shape}")
        try:
            with self.context():
                return self._solve(matrix, right.reshape(len(right), -1)).reshape(right.shape)
        except (ZeroDivisionError, np.linalg.LinAlgError) as error:
            raise SingularError(f"a {len(matrix)}×{len(matrix)} matrix is singular in {self}") from error

    @abstractmethod
    def _solve(self, matrix: Array, right: Array) -> Array:
        """Solve for a matrix of right-hand sides."""

    def ldl(self, matrix: Array) -> tuple[Array, Array]:
        """Return unit lower triangular L and a vector D with matrix = L diag(D) Lᴴ, without pivoting.

        Only the lower triangle is read, and a band of width w costs O(n w²) products. A pivot that is zero, or
        a ball that contains zero, raises `SingularError`.
        """
        size = len(matrix)
        lower, pivots = self.eye(size), self.zeros(size)
        first = np.argmax((~np.asarray(matrix == 0, dtype=bool)) | np.eye(size, dtype=bool), axis=1)
        width = int((np.arange(size) - first).max(initial=0))
        with self.context():
            for k in range(size):
                start, stop = max(0, k - width), k + width + 1
                column = matrix[k:stop, k]
                if start < k:
                    column = column - lower[k:stop, start:k] @ (
                        self.conjugate(lower[k, start:k]) * pivots[start:k]
                    )
                column = self.settle(column)
                if self._vanishes(column[0]):
                    raise SingularError(f"pivot {k} of an LDLᵀ factorisation vanishes in {self}")
                pivots[k] = column[0]
                lower[k + 1 : stop, k] = self.settle(column[1:] / column[0])
        return lower, pivots

    def _vanishes(self, pivot: Scalar) -> bool:
        return bool(self.sign(pivot) == 0)

    def settle(self, values: Any) -> Any:
        """Return `values` as plain numbers of this arithmetic. Only the flint N-digit backend changes them.

        Its scalars gather a radius under numpy's operators, and flint compares and divides by the whole ball.
        Settle the result of a long elementwise recurrence, or of a cancellation before dividing by it.
        """
        return values


class Floating(Arithmetic):
    """An arithmetic that rounds: float64 (`digits` is None) or N digits."""

    digits: int | None

    @property
    def significant_digits(self) -> int:
        """`digits`, or those that tell any two float64 values apart."""
        return self.digits or FLOAT_DIGITS

    @property
    def epsilon(self) -> Scalar:
        """The gap between 1 and the next number."""
        return self._power_of_two(1 - self.bits)

    @abstractmethod
    def _apply(self, function: str, values: Any) -> Any:
        """Apply sqrt, exp or log to each entry of an array or to a scalar."""

    def sqrt(self, values: Any) -> Any:
        return self._apply("sqrt", values)

    def exp(self, values: Any) -> Any:
        return self._apply("exp", values)

    def log(self, values: Any) -> Any:
        return self._apply("log", values)

    @abstractmethod
    def qr(self, matrix: Array) -> tuple[Array, Array]:
        """Return the thin factors Q (m, k) and R (k, n), k = min(m, n); Q is orthonormal at any rank."""

    def orthonormalised(self, columns: Array) -> Array:
        """Return nearby columns, up to their signs, that are orthonormal here, for ones that are so in float64."""
        return columns if self.digits is None else self.qr(self.array(columns))[0]

    def triangle(self, matrix: Array) -> Array:
        """Return the R of a QR factorisation of `matrix`, which can cost less without Q."""
        return self.qr(matrix)[1]

    @abstractmethod
    def svd(self, matrix: Array) -> tuple[Array, Array, Array]:
        """Return thin U (m, k), descending singular values (k,) and Vᴴ (k, n)."""

    @abstractmethod
    def eigh(self, matrix: Array) -> tuple[Array, Array]:
        """Return the ascending eigenvalues of a Hermitian matrix, and orthonormal eigenvectors as columns."""


def refuse_complex(value: Any) -> InputError:
    """Return the error for a value that is not real."""
    return InputError(f"a real arithmetic holds no complex values (got {value}); see its `.complex`")
