"""Witnesses as plain data. Reading builds only the checker's own classes, and proves nothing."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import sympy

from exacttensor.arithmetic import Balls
from exacttensor.bases.basis import Basis
from exacttensor.bases.catalogue import basis_from_record
from exacttensor.certify.check import (
    bounds,
    bracketing,
    families,
    pieces,
    splitting,
    step_potential,
    trial_functions,
)
from exacttensor.certify.check.convexity import ConvexGap
from exacttensor.certify.check.counting import Counting
from exacttensor.certify.check.linear.enclosure import InverseBound, LinearProof
from exacttensor.certify.check.linear.heat_kernel import Frame, HeatKernel
from exacttensor.certify.check.normal_modes import NormalModes
from exacttensor.certify.check.sturm_liouville import ChangedVariable, ClosedForm, Infimum
from exacttensor.certify.check.witness import FAILURES, Best
from exacttensor.errors import FileFormatError
from exacttensor.formulas.text import from_text, to_text
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.problem.problem import Term
from exacttensor.storage.archive import Record

MALFORMED = (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, RecursionError, *FAILURES)
"""What replaying a witness may raise, since its fields may hold anything."""

_CLASSES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(
            bounds.Proof,
            bounds.Lehmann,
            Counting,
            Best,
            ChangedVariable,
            ClosedForm,
            Infimum,
            NormalModes,
            ConvexGap,
            Term,
        ),
        *(LinearProof, InverseBound, HeatKernel, Frame),
        *(step_potential.Mesh, step_potential.StepPotential),
        *(trial_functions.TrialSpace, trial_functions.TrialFunctions),
        *(splitting.Splitting, splitting.Separable, splitting.Blocks),
        *(families.Lowered, families.TrialFamily, families.Member, families.Moved),
        *(bracketing.Box, bracketing.Grid, bracketing.Outside, bracketing.Shifted),
        *(pieces.Square, pieces.Young, pieces.Power, pieces.Product, pieces.ZeroPoint),
        *(pieces.Ridge, pieces.Cluster, pieces.CrossDerivatives),
    )
}
_RETIRED_FIELDS = ("termwise",)  # in saved files; they chose how to compute, and not what
_EXACT = Balls(20)  # packing is bit for bit at any precision


def to_entries(witness: object) -> list[Record]:
    """Return entries, the witness last. Each refers to earlier ones, so what is shared is written once."""
    entries: list[Record] = []
    places: dict[object, int] = {}

    def written(value: Any) -> Any:
        if value is None or isinstance(value, bool | int | float):
            return value.hex() if isinstance(value, float) else value
        if type(value) is tuple:
            return [written(item) for item in value]
        key = value if isinstance(value, sympy.Expr | Basis) else id(value)
        if key not in places:
            entries.append(entry(value))
            places[key] = len(entries) - 1
        return {"entry": places[key]}

    def entry(value: Any) -> Record:
        if isinstance(value, sympy.Expr):
            return {"formula": to_text(value)}
        if isinstance(value, np.ndarray):
            return {"numbers": _EXACT.pack(value)} if value.dtype == object else {"floats": value}
        if isinstance(value, Basis | TreeFunction):
            return {"basis" if isinstance(value, Basis) else "states": value.to_record()}
        names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
        return {"type": type(value).__name__} | {name: written(getattr(value, name)) for name in names}

    written(witness)
    return entries


def from_entries(entries: list[Record] | None) -> Any:
    """Invert `to_entries`."""
    built: list[Any] = []
    readers: dict[str, Callable[[Any], object]] = {
        "formula": from_text,
        "numbers": _EXACT.unpack,
        "floats": lambda array: np.asarray(array, float),
        "basis": basis_from_record,
        "states": TreeFunction.from_record,
    }

    def read(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(read, value))
        return (
            built[value["entry"]]
            if isinstance(value, dict)
            else float.fromhex(value)
            if type(value) is str
            else value
        )

    for entry in entries or ():
        if "type" not in entry:
            ((name, value),) = entry.items()
            built.append(readers[name](value))
        elif entry["type"] in _CLASSES:
            given = {k: read(value) for k, value in entry.items() if k not in ("type", *_RETIRED_FIELDS)}
            built.append(_CLASSES[entry["type"]](**given))
        else:
            raise FileFormatError(f"the witness holds an unknown step, {entry['type']!r}")
    return built[-1] if built else None
