"""What a descent on the coefficients of functions returns."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from exacttensor.arithmetic import Scalar
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.storage.archive import Record, Saveable

_FORMATS: dict[str, Any] = {kind.kind: kind for kind in (CPFunction, TreeFunction)}


@dataclass(frozen=True, repr=False)
class Descent(Saveable):
    """The last function, and the loss before each step and after the last. A loss is rounded, so it is no bound.

    For several unknowns, `function` is a tuple.
    """

    function: Any
    history: tuple[Scalar, ...]
    interrupted: bool = False

    kind: ClassVar[str] = "descent"

    @property
    def loss(self) -> Scalar:
        return self.history[-1]

    def __repr__(self) -> str:
        ending = ", interrupted" if self.interrupted else ""
        return f"Descent(loss {self.loss} after {len(self.history) - 1} steps{ending})"

    def to_record(self) -> Record:
        functions = self.function if isinstance(self.function, tuple) else (self.function,)
        arithmetic = functions[0].arithmetic
        return {
            "format": functions[0].kind,
            "functions": [function.to_record() for function in functions],
            "history": arithmetic.pack(arithmetic.array(self.history)),
            "interrupted": self.interrupted,
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        functions = tuple(map(_FORMATS[record["format"]].from_record, record["functions"]))
        arithmetic = functions[0].arithmetic
        history = tuple(arithmetic.export(arithmetic.unpack(record["history"])).tolist())
        return cls(functions if len(functions) > 1 else functions[0], history, bool(record["interrupted"]))
