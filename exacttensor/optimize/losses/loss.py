"""`Loss`: a formula in integrals of unknown functions, with its analytic gradient."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array, Real, Scalar, floating, precision
from exacttensor.checks import whole
from exacttensor.errors import DivergenceError, InputError, MismatchError, RangeError
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.cp.overlaps import repays_compiling
from exacttensor.optimize.descent import Descent
from exacttensor.optimize.driver import Optimiser, is_finite, real_floating, run
from exacttensor.optimize.lbfgs import LBFGS
from exacttensor.optimize.losses.on_cp import CPProgram
from exacttensor.optimize.losses.on_trees import TreeProgram
from exacttensor.optimize.losses.plan import LossPlan
from exacttensor.optimize.losses.program import Program
from exacttensor.optimize.losses.quantities import LossFormula, Quantity
from exacttensor.optimize.losses.unknowns import Function, Unknown
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.tree import DimensionTree

_MODERATE_EXPONENT = 100
"""Integrals within 2^± this are combined as floats; others as numbers with an unlimited exponent."""

_RUNAWAY_BITS = 50
"""A descent whose coefficients grow by so many binary orders, and whose slope does not fall, runs away."""


class Loss:
    """A number made of integrals of unknown functions, such as `lambda u: A.form(u, u) / 2 - f.inner(u)`.

    The formula is called once, with a stand-in for each of the `starts`, which are CP or tree functions. They fix
    the bases, the ranks and the arithmetic. Every integral is exact up to the rounding of that arithmetic, and a
    gradient costs about twice as much as a value.

    A loss is also an objective for `minimise` and `check_gradient`: `loss(loss.parameters)` is (value, gradients).
    """

    def __init__(self, formula: Callable[..., Quantity], *starts: Function) -> None:
        if not callable(formula) or not starts or not all(isinstance(start, Function) for start in starts):
            raise InputError(
                "a loss takes a formula, and a CP or tree function to start from for each unknown"
            )
        self.arithmetic = starts[0].arithmetic
        if self.arithmetic.is_complex:
            raise InputError("the unknowns of a loss are real; give the real and the imaginary part as two")
        self.starts, self._bits = starts, getattr(self.arithmetic, "bits", 53)
        functions: list[Function] = list(map(copy, starts))  # a start may be a given function too
        with precision(self._bits):
            result = formula(*Unknown.each_of(functions))
            if not isinstance(result, Quantity):
                raise InputError(
                    f"a loss must be a number made of integrals of its unknowns, not {type(result).__name__}; "
                    "use A.form(u, v), u.inner(f) and (u**p).integral()"
                )
            self._formula = LossFormula(result, self.arithmetic)
            functions, tree = _in_one_format(functions, len(starts))
            self._plan = LossPlan(self._formula.integrals, functions, len(starts), tree)
            self._prepare(compiled=False)

    def _prepare(self, compiled: bool) -> None:
        plan, self._calls = self._plan, 0
        is_cp = all(isinstance(function, CPFunction) for function in plan.functions)
        self.is_compiled = compiled and is_cp
        self._program: Program = CPProgram(plan, compiled) if is_cp else TreeProgram(plan)
        self._spans = [slice(*pair) for pair in pairwise(accumulate(self._program.lengths, initial=0))]
        self._shapes = [array.shape for array in self._arrays(self.starts)]
        self._work = self._program.work

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_program"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        with precision(self._bits):
            self._prepare(compiled=False)

    def __repr__(self) -> str:
        size = sum(map(math.prod, self._shapes))
        return f"Loss({len(self._formula.integrals)} integrals, {size} parameters, {self.arithmetic})"

    def _arrays(self, functions: Sequence[Function]) -> list[Array]:
        """Return the parameters of functions like the starts, or of the starts."""
        functions = functions or self.starts
        if len(functions) != len(self.starts):
            raise MismatchError(
                f"the loss has {len(self.starts)} unknowns, but got {len(functions)} functions"
            )
        arrays = []
        for function, start in zip(functions, self.starts, strict=True):
            if _layout(function) != _layout(start):
                raise MismatchError(f"the loss takes functions with the bases and ranks of {start!r}")
            function = (
                function if function.arithmetic == self.arithmetic else function.astype(self.arithmetic)
            )
            lag = function.tensor.exponent - start.tensor.exponent
            arrays += self._program.arrays(_with_exponent(function, lag) if lag else function)
        return arrays

    @property
    def parameters(self) -> list[Array]:
        """The coefficients of the starts, as the arrays that an optimiser steps."""
        return [self.arithmetic.export(array.copy()) for array in self._arrays(self.starts)]

    def function(self, parameters: Sequence[Array]) -> Any:
        """Return the function that parameters stand for, or a tuple of them if there are several unknowns."""
        arrays = self._checked(parameters)
        found = [
            self._program.function(start, arrays[span])
            for start, span in zip(self.starts, self._spans, strict=True)
        ]
        return found[0] if len(found) == 1 else tuple(found)

    def _checked(self, parameters: Sequence[Array]) -> list[Array]:
        if (shapes := list(map(np.shape, parameters))) != self._shapes:
            raise MismatchError(f"the parameters have the shapes {self._shapes[:4]}, not {shapes[:4]}")
        if self.arithmetic is FLOAT64:  # which lets a line search try points that are not finite
            return [np.asarray(array, float) for array in parameters]
        return list(map(self.arithmetic.array, parameters))

    def __call__(self, parameters: Sequence[Array]) -> tuple[Scalar, list[Array]]:
        """Return the value at some parameters, and the gradient by them."""
        with precision(self._bits), np.errstate(all="ignore"):
            self._calls += 1
            if not self.is_compiled and repays_compiling(self._calls * self._work, self.arithmetic):
                self._prepare(compiled=True)
            value, gradients = self._evaluate(self._checked(parameters))
            return self.arithmetic.export(value), [
                self.arithmetic.export(array.copy()) for array in gradients
            ]

    def value(self, *functions: Function) -> Scalar:
        """Return the value at functions with the bases and ranks of the starts; by default, at the starts."""
        return self.value_and_gradient(*functions)[0]

    def value_and_gradient(self, *functions: Function) -> tuple[Scalar, Any]:
        """Return `value`, and the derivative by each factor or core; for several unknowns, a list for each."""
        value, gradients = self(self._arrays(functions))
        if isinstance(value, float | Real) and not is_finite(value):
            raise DivergenceError(
                f"the loss is {value} there: it divides by zero, or leaves a function's domain or float64's range"
            )
        found = [self._program.per_variable(gradients[span]) for span in self._spans]
        for place, (function, start) in enumerate(zip(functions, self.starts, strict=False)):
            if lag := function.tensor.exponent - start.tensor.exponent:
                found[place] = list(map(self.arithmetic.export, _shifted(found[place], lag, self.arithmetic)))
        return value, found[0] if len(found) == 1 else tuple(found)

    def _evaluate(self, parameters: Sequence[Array]) -> tuple[Scalar, list[Array]]:
        """Return the value and the gradients in working numbers, within the context; they may be overwritten."""
        arithmetic = self.arithmetic
        integrals = self._program.forward([list(parameters[span]) for span in self._spans])
        try:
            value, seeds = self._combined(integrals)
        except ZeroDivisionError:
            raise DivergenceError("the loss divides by an integral that is zero") from None
        found = self._program.backward(seeds)
        gradients: list[Array] = []
        for arrays, span in zip(found, self._spans, strict=True):
            gradients += arrays or map(arithmetic.zeros, self._shapes[span])
        return arithmetic.settle(value), gradients

    def _combined(self, integrals: Sequence[tuple[Scalar, int]]) -> tuple[Scalar, list[Scalar]]:
        """Return the formula's value, and its derivative by each integral's mantissa."""
        if self.arithmetic is FLOAT64 and not any(exponent for _, exponent in integrals):
            value, seeds = self._formula([np.float64(mantissa) for mantissa, _ in integrals])
            return float(value), seeds
        scales: list[Scalar]
        if self.arithmetic is not FLOAT64:
            scales = [self.arithmetic.ldexp(self.arithmetic.scalar(1), exponent) for _, exponent in integrals]
        elif all(abs(exponent) < _MODERATE_EXPONENT for _, exponent in integrals):
            scales = [np.float64(2.0**exponent) for _, exponent in integrals]
        else:
            scales = [floating(17).scalar(2) ** exponent for _, exponent in integrals]
        value, slopes = self._formula(
            [mantissa * scale for (mantissa, _), scale in zip(integrals, scales, strict=True)]
        )
        seeds = [slope * scale for slope, scale in zip(slopes, scales, strict=True)]
        if self.arithmetic is not FLOAT64:
            return value, seeds
        if isinstance(value, Real) and value and float(value) == 0:
            raise RangeError(
                f"the loss is {value:.1e}, below the range of float64; scale it, or use N digits"
            )
        return float(value), list(map(float, seeds))

    def minimise(
        self, optimiser: Optimiser | None = None, steps: int = 1000, *, progress: bool = True
    ) -> Descent:
        """Return what an optimiser, by default L-BFGS, reaches from the starts. Ctrl-C returns the state so far."""
        arithmetic, own = real_floating(self.arithmetic, "a descent"), object.__new__(Loss)
        vars(own).update(vars(self))
        with precision(self._bits):  # so that the objective may reuse buffers, whatever else calls this loss
            own._prepare(repays_compiling(whole(steps, "steps", 0) * self._work, arithmetic))

        objective = partial(own._evaluate)
        vars(objective)["is_compiled"] = own.is_compiled
        start, label = self._arrays(self.starts), "Minimising" if progress else None
        with np.errstate(all="ignore"):
            found = run(objective, start, optimiser or LBFGS(), steps, arithmetic, None, True, label)
        value, slopes = own(found.parameters)
        growth = self._size(found.parameters) - max(self._size(start), 0)
        if growth > _RUNAWAY_BITS and self._size(slopes) >= self._size(own(start)[1]):
            raise DivergenceError(
                f"the loss fell to {value:.1e} and is no flatter there, so it seems unbounded"
            )
        history = [*map(arithmetic.export, found.history), value]
        return Descent(self.function(found.parameters), tuple(history), found.interrupted)

    def _size(self, arrays: Sequence[Array]) -> int:
        """Return the binary exponent of the largest entry."""
        return int(self.arithmetic.split(np.concatenate([np.ravel(array) for array in arrays]))[1])


def _layout(function: Any) -> tuple[Any, ...] | None:
    if not isinstance(function, Function):
        return None
    return function.bases, getattr(function, "tree", None), [array.shape for array in function.tensor.arrays]


def _shifted(arrays: Sequence[Array], lag: int, arithmetic: Arithmetic) -> list[Array]:
    """Return arrays that have taken in 2^lag, in equal shares."""
    return [
        arithmetic.ldexp(arithmetic.array(array), (lag + k) // len(arrays)) for k, array in enumerate(arrays)
    ]


def _with_exponent(function: Function, lag: int) -> Function:
    """Return the same function with its exponent lower by `lag`."""
    tensor = function.tensor
    arrays = _shifted(tensor.arrays, lag, tensor.arithmetic)
    if isinstance(function, CPFunction):
        return CPFunction(CPTensor(arrays, tensor.arithmetic, tensor.exponent - lag), function.bases)
    return TreeFunction(function.tensor.with_cores(arrays, -lag), function.bases)


def _in_one_format(functions: list[Function], unknowns: int) -> tuple[list[Function], DimensionTree]:
    """Return the functions in the first one's arithmetic, and the tree on which all tree functions now are."""
    first = functions[0]
    for function in functions:
        if [basis.domain for basis in function.bases] != [basis.domain for basis in first.bases]:
            raise MismatchError(f"the functions of a loss need one domain, but {function!r} has another")
        if function.tensor.outputs > 1:
            raise MismatchError(
                "each function of a loss has one output; give several as unknowns of their own"
            )
    kinds = {(getattr(function, "tree", None), function.arithmetic) for function in functions[:unknowns]}
    if len(kinds) > 1:
        raise MismatchError(
            "the unknowns of a loss need one arithmetic, and one tree unless all are CP functions"
        )
    trees = [function.tree for function in functions if isinstance(function, TreeFunction)]
    for place in range(unknowns, len(functions)):
        given = functions[place].astype(first.arithmetic)
        if isinstance(given, TreeFunction) and isinstance(first, CPFunction) and first.dimension == 1:
            given = CPFunction(
                CPTensor(given.tensor.arrays, first.arithmetic, given.tensor.exponent), given.bases
            )
        elif trees and getattr(given, "tree", None) != trees[0]:
            given = given.to_tree(trees[0])
        functions[place] = given
    is_cp = all(isinstance(function, CPFunction) for function in functions)
    return functions, DimensionTree.balanced(first.dimension) if is_cp else trees[0]
