"""What the arithmetics on object arrays share: their primitives in terms of a few scalar operations."""

import json
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, product, repeat
from operator import getitem, setitem
from typing import Any, ClassVar

import numpy as np

from exacttensor.arithmetic.interface import Arithmetic, Array, Axis, Scalar, elementwise
from exacttensor.errors import FileFormatError, MismatchError, RangeError


class ObjectArithmetic(Arithmetic):
    """An arithmetic whose scalars are Python objects with an unlimited exponent."""

    machine_type: ClassVar[Any] = float

    @abstractmethod
    def _export(self, value: Scalar) -> Any:
        """Return one scalar in the type that users get."""

    def _integers(self, value: Scalar) -> Sequence[int]:
        """Return integers that determine one scalar, for `pack`."""
        raise NotImplementedError

    def _from_integers(self, integers: Sequence[int]) -> Scalar:
        """Invert `_integers`."""
        raise NotImplementedError

    @abstractmethod
    def _exponent(self, value: Scalar) -> int:
        """Return e with |value| / 2^e in [1/2, 1), and 0 for zero."""

    def _magnitude(self, values: Array) -> Array:
        """Return absolute values that can be compared with each other."""
        return np.asarray(np.abs(values), dtype=object)

    def export(self, values: Any) -> Any:
        return elementwise(self._export, values)[()]

    def to_float(self, values: Any) -> Array:
        try:
            floats = np.asarray(values).astype(self.machine_type)
            if not np.isinf(floats).any():
                return floats
        except OverflowError:
            pass
        raise RangeError("a value is too large for float64; keep its exponent apart")

    def pack(self, values: Array) -> Array:
        entries = [" ".join(f"{int(n):x}" for n in self._integers(value)) for value in values.flat]
        return np.frombuffer(json.dumps([values.shape, entries]).encode(), dtype=np.uint8)

    def unpack(self, packed: Array) -> Array:
        try:
            shape, entries = json.loads(packed.tobytes())
            with self.context():
                values = [self._from_integers([int(n, 16) for n in entry.split()]) for entry in entries]
                array = np.fromiter(values, object, len(values))
                np.int64(
                    self._exponent(self._magnitude(array).max(initial=self.scalar(0)))
                )  # as `split` needs
            return array.reshape(shape)
        except (ValueError, TypeError, AttributeError, ArithmeticError) as error:
            raise FileFormatError(f"stored {self.name} numbers are damaged") from error

    def sign(self, values: Any) -> Array:
        return elementwise(lambda value: (value > 0) - (value < 0), values, np.int64)

    def split(self, values: Any, axis: Axis = None) -> tuple[Array, Array]:
        values = np.asarray(values, dtype=object)
        with self.context():
            largest = np.maximum.reduce(self._magnitude(values), axis, keepdims=True, initial=self.scalar(0))
        exponents = elementwise(self._exponent, largest, np.int64)
        return self.ldexp(values, -exponents), exponents.squeeze(axis)

    def ldexp(self, values: Any, exponents: Any) -> Array:
        with self.context():
            return values * elementwise(lambda exponent: self._power_of_two(int(exponent)), exponents)

    def matmul(self, left: Array, right: Array) -> Array:
        if left.shape[-1] != right.shape[-min(2, right.ndim)]:
            raise MismatchError(f"cannot multiply shapes {left.shape} and {right.shape}")
        if left.ndim == 1:
            return self.matmul(left[None], right).squeeze(-min(2, right.ndim))[()]
        if right.ndim == 1:
            return self.matmul(left, right[:, None])[..., 0]
        batch = left.shape[:-2] if right.ndim == 2 else np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        shape = (*batch, left.shape[-2], right.shape[-1])
        if not left.size or not right.size:
            return self.zeros(shape)
        with self.context():
            if right.ndim == 2:
                return self._products(left.reshape(-1, len(right)), right).reshape(shape)
            return self._products(left, right)

    def _products(self, left: Array, right: Array) -> Array:
        """Multiply non-empty stacks of matrices, within the context."""
        return np.matmul(left, right)


def to_matrix(matrix_type: Any, values: Array) -> Any:
    """Return a 2-D object array as a flint matrix. Assigning entries is faster than the constructor's copies."""
    matrix, places = matrix_type(*values.shape), product(*map(range, values.shape))
    deque(map(setitem, repeat(matrix), places, values.ravel().tolist()), maxlen=0)
    return matrix


def _entries(matrix: Any) -> Iterator[Any]:
    """Return `matrix.entries()` one by one, which is faster than the list."""
    return map(getitem, repeat(matrix), product(range(matrix.nrows()), range(matrix.ncols())))


def from_matrix(matrix: Any) -> Array:
    """Return a flint matrix as a 2-D object array."""
    rows, columns = matrix.nrows(), matrix.ncols()
    return np.fromiter(_entries(matrix), object, rows * columns).reshape(rows, columns)


class FlintArithmetic(ObjectArithmetic):
    """An arithmetic whose scalars have a flint matrix type, which multiplies and solves for it."""

    matrix_type: ClassVar[Any]

    def _settled_matrix(self, matrix: Any) -> Any:
        """Return `settle` of a flint matrix."""
        return matrix

    def matrix_adjoint(self, matrix: Any) -> Any:
        """Return `adjoint` of a flint matrix."""
        return matrix.transpose()

    def in_flint(self, values: Array) -> Any:
        """Return a 2-D array as a flint matrix."""
        return self._settled_matrix(to_matrix(self.matrix_type, values))

    def _products(self, left: Array, right: Array) -> Array:
        rows, inner, columns = *left.shape[-2:], right.shape[-1]
        # flint's faster products must repay converting the matrices, which costs a product an entry.
        if rows * inner * columns <= 1.2 * (rows * inner + inner * columns + rows * columns) + 20:
            return self.settle(left @ right)

        if left.ndim == right.ndim == 2:
            return from_matrix(self._settled_matrix(self.in_flint(left) * self.in_flint(right)))

        def converted(stack: Array) -> Array:
            matrices = map(self.in_flint, stack.reshape(-1, *stack.shape[-2:]))
            return np.fromiter(matrices, object).reshape(stack.shape[:-2] or 1)

        products = converted(left) * converted(right)
        entries = chain.from_iterable(_entries(self._settled_matrix(one)) for one in products.flat)
        return np.fromiter(entries, object, products.size * rows * columns).reshape(
            *products.shape, rows, columns
        )

    def _solve(self, matrix: Array, right: Array) -> Array:
        return from_matrix(self.in_flint(matrix).solve(self.in_flint(right)))
