"""sympy expressions as entries: every operation that needs no order, exactly. sympy is loaded on first use."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from flint import fmpq

from exacttensor.arithmetic.conversion import binary_to_rational, exact_value, refuse_symbols
from exacttensor.arithmetic.float64 import FLOAT64
from exacttensor.arithmetic.interface import Array, Axis, elementwise, refuse_complex
from exacttensor.arithmetic.object_arrays import ObjectArithmetic
from exacttensor.errors import FileFormatError, InputError, NonFiniteError

_CONSTANTS = ("pi", "E", "EulerGamma", "Catalan", "GoldenRatio")
_HEADS = frozenset(
    "Add Mul Pow Abs sign floor ceiling exp log sin cos tan cot sinh cosh tanh coth "  # noqa: SIM905
    "asin acos atan asinh acosh atanh erf erfc gamma".split()
)
"""What a file may name. It holds a table of nodes, and no text that is evaluated."""


@dataclass(frozen=True)
class Symbolic(ObjectArithmetic):
    """Object arrays of sympy expressions, whose symbols stand for real numbers.

    Products are not multiplied out, so a result is as long as the work that made it; `sympy.expand` and
    `sympy.factor` bring it to a normal form.
    """

    name: ClassVar[str] = "symbolic"

    def __repr__(self) -> str:
        return "SYMBOLIC"

    def __str__(self) -> str:
        return "symbolic arithmetic"

    def scalar(self, value: Any) -> Any:
        import sympy

        if not isinstance(value, sympy.Expr) or value.is_Float:
            exact = exact_value(value)
            fraction: fmpq = binary_to_rational(*exact) if isinstance(exact, tuple) else exact
            return sympy.Rational(int(fraction.p), int(fraction.q))
        if value.has(sympy.nan, sympy.oo, -sympy.oo, sympy.zoo):
            raise NonFiniteError(f"a value is not finite: {value}")
        if value.has(sympy.I):
            raise refuse_complex(value)
        return value

    def _export(self, value: Any) -> Any:
        return self.scalar(value)

    def _power_of_two(self, exponent: int) -> Any:
        return self.scalar(binary_to_rational(1, exponent))

    def _exponent(self, value: Any) -> int:
        return 0

    def split(self, values: Any, axis: Axis = None) -> tuple[Array, Array]:
        """Return the values themselves, with exponents of zero: an expression has no size."""
        values = np.array(values, dtype=object)
        return values, np.zeros(values.shape, np.int64).sum(axis)

    def to_float(self, values: Any) -> Array:
        return FLOAT64.array(np.asarray(values, dtype=object))

    def sign(self, values: Any) -> Array:
        def sign(value: Any) -> int:
            value = self.scalar(value).cancel()
            if value.is_zero or value.is_positive or value.is_negative:
                return 0 if value.is_zero else 1 if value.is_positive else -1
            raise refuse_symbols(value, "a sign")

        return elementwise(sign, values, np.int64)

    def _vanishes(self, pivot: Any) -> bool:
        return bool(pivot.cancel() == 0)

    def sqrt(self, values: Any) -> Any:
        return elementwise(lambda value: self.scalar(value) ** self.scalar("1/2"), values)[()]

    def _products(self, left: Array, right: Array) -> Array:
        import sympy

        terms = left[..., :, None, :] * right.swapaxes(-1, -2)[..., None, :, :]
        sums = (sympy.Add(*row) for row in terms.reshape(-1, terms.shape[-1]).tolist())  # `+` is quadratic
        return np.fromiter(sums, object).reshape(terms.shape[:-1])

    def _solve(self, matrix: Array, right: Array) -> Array:
        import sympy

        size = len(matrix)
        echelon, pivots = sympy.Matrix(np.hstack([matrix, right])).to_DM(field=True).rref()
        if pivots[:size] != tuple(range(size)):
            raise ZeroDivisionError
        return np.array(echelon.to_Matrix()[:, size:].tolist(), object)

    def pack(self, values: Array) -> Array:
        places: dict[Any, int] = {}
        pending = self.array(values).ravel().tolist()
        entries = pending.copy()
        nodes: list[list[Any]] = []
        while pending:  # each distinct node once, after its arguments
            value = pending.pop()
            if missing := [argument for argument in value.args if argument not in places]:
                pending += [value, *missing]
            elif value not in places:
                places[value] = len(nodes)
                nodes.append(_node(value, [places[argument] for argument in value.args]))
        text = json.dumps([values.shape, nodes, [places[entry] for entry in entries]])
        return np.frombuffer(text.encode(), dtype=np.uint8)

    def unpack(self, packed: Array) -> Array:
        try:
            shape, nodes, entries = json.loads(packed.tobytes())
            values: list[Any] = []
            for head, *data in nodes:
                values.append(_expression(head, data, values))
            return np.fromiter(map(values.__getitem__, entries), object).reshape(shape)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise FileFormatError("stored symbolic entries are damaged") from error


def _node(value: Any, arguments: list[int]) -> list[Any]:
    head = type(value).__name__
    if value.is_Rational:
        return ["Rational", f"{value.p:x}", f"{value.q:x}"]
    if head == "Float":
        sign, mantissa, exponent, _ = value._mpf_
        return ["Float", f"{(-1) ** sign * int(mantissa):x}", exponent]
    if head == "Symbol":
        return [head, value.name, value.assumptions0]
    if value.is_NumberSymbol and str(value) in _CONSTANTS:
        return [str(value)]
    if head in _HEADS:
        return [head, *arguments]
    raise InputError(
        f"an entry with {head} cannot be saved; a file holds arithmetic and elementary functions"
    )


def _expression(head: str, data: Sequence[Any], earlier: Sequence[Any]) -> Any:
    import sympy

    if head == "Rational":
        return sympy.Rational(int(data[0], 16), int(data[1], 16))
    if head == "Float":
        mantissa = int(data[0], 16)
        exact = SYMBOLIC.scalar(binary_to_rational(mantissa, data[1]))
        return sympy.Float(exact, precision=max(53, mantissa.bit_length()))
    if head == "Symbol":
        return sympy.Symbol(data[0], **data[1])
    if head in _CONSTANTS:
        return getattr(sympy, head)
    if head not in _HEADS:
        raise ValueError(head)
    return getattr(sympy, head)(*map(earlier.__getitem__, data), evaluate=False)


SYMBOLIC = Symbolic()
