"""The loop that every optimiser runs in."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol, TypeAlias

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array, Floating, Scalar, requested
from exacttensor.arithmetic.precision import unlocked
from exacttensor.checks import whole
from exacttensor.errors import DivergenceError, InputError, MismatchError, NonFiniteError
from exacttensor.progress import progress_bar
from exacttensor.tabulation import some

Objective: TypeAlias = Callable[[list[Array]], tuple[Scalar, Sequence[Array]]]
"""Parameters → (value, gradients of the same shapes). It may be stochastic, and may reuse its arrays.

One that has a true attribute `is_compiled` has loaded numba, so an optimiser may use it at no further cost.
"""


class Optimiser(Protocol):
    def iterate(
        self, objective: Objective, parameters: list[Array], arithmetic: Floating
    ) -> Iterator[Scalar]:
        """Update the C-contiguous `parameters` in place, step after step, yielding the value from before each step.

        It runs within the arithmetic's context, and ends when it can make no progress.
        """


@dataclass(frozen=True)
class Minimum:
    """The last parameters, and the objective's value before each step taken."""

    parameters: list[Array]
    history: list[Scalar]
    interrupted: bool = False


class _CheckedObjective:
    """An objective as an optimiser sees it: in working numbers, with gradients that are like the parameters."""

    def __init__(self, objective: Objective, arithmetic: Floating) -> None:
        self.is_compiled = getattr(objective, "is_compiled", False)
        self._objective, self._arithmetic, self._is_first = objective, arithmetic, True

    def __call__(self, point: list[Array]) -> tuple[Scalar, Sequence[Array]]:
        arithmetic, work = self._arithmetic, self._arithmetic.working
        if arithmetic is work and not self._is_first:
            return self._objective(point)
        with nullcontext() if arithmetic is work else unlocked():
            found = self._objective(_handed_out(point, arithmetic))
        self._is_first = False
        value, gradients = checked_result(found, point)
        if arithmetic is work:
            return value, gradients
        try:
            return work.scalar(value), [work.array(gradient) for gradient in gradients]
        except NonFiniteError:  # a line search steps back from there
            return math.nan, [work.zeros(array.shape) for array in point]


def minimise(
    objective: Objective,
    parameters: Sequence[Array],
    optimiser: Optimiser,
    steps: int,
    arithmetic: Floating | None = None,
    callback: Callable[[int, Scalar, list[Array]], object] | None = None,
    interruptible: bool = False,
    *,
    digits: int | None = None,
) -> Minimum:
    """Take up to `steps` steps from a copy of `parameters`, in float64, `arithmetic` or `digits` digits.

    In float64, floats keep their dtype. `callback(steps taken, value, parameters)` follows each step, and ends the
    run by returning a true value. When `interruptible`, Ctrl-C ends the run too. A value that is not finite raises
    `DivergenceError`.
    """
    held = real_floating(requested(arithmetic, digits), "minimise")
    return run(objective, parameters, optimiser, steps, held, callback, interruptible)


def run(
    objective: Objective,
    parameters: Sequence[Array],
    optimiser: Optimiser,
    steps: int,
    asked: Floating,
    callback: Callable[[int, Scalar, list[Array]], object] | None = None,
    interruptible: bool = False,
    label: str | None = None,
) -> Minimum:
    """Return `minimise` with all numbers as `asked` holds them; in a working arithmetic, nothing is converted.

    With a `label`, a terminal shows the progress.
    """
    work, steps = asked.working, whole(steps, "steps", 0, sys.maxsize)
    current = [_start(array, work) for array in parameters]
    history: list[Scalar] = []
    values = optimiser.iterate(_CheckedObjective(objective, asked), current, work)
    interrupted = False
    try:
        with work.context(), progress_bar(label or "", steps, bool(label)) as advance:
            for value in islice(values, steps):
                if not is_finite(value):
                    raise DivergenceError(f"the loss is {value} at step {len(history)}; lower the step size")
                history.append(asked.from_working(value))
                if label:
                    advance(f"loss {float(value):.12g}")
                if callback is not None and _reported(callback, history, current, asked):
                    break
    except KeyboardInterrupt:
        if not interruptible:
            raise
        interrupted = True
    if not interrupted and not all(array.dtype.hasobject or np.isfinite(array).all() for array in current):
        raise DivergenceError(f"a parameter is not finite after step {len(history)}; lower the step size")
    return Minimum(_handed_out(current, asked), history, interrupted)


def real_floating(arithmetic: Any, task: str) -> Floating:
    """Return an arithmetic that rounds and orders its numbers, or raise."""
    if not isinstance(arithmetic, Floating) or arithmetic.is_complex:
        raise InputError(f"{task} works in float64 or at N digits, not in {arithmetic}")
    return arithmetic


def _start(values: Any, arithmetic: Floating) -> Array:
    kept = arithmetic is FLOAT64 and np.asarray(values).dtype.kind == "f"
    return np.array(values if kept else arithmetic.array(values), order="C")


def _handed_out(arrays: list[Array], arithmetic: Floating) -> list[Array]:
    if arithmetic is arithmetic.working:
        return arrays
    return [np.asarray(arithmetic.from_working(array), object) for array in arrays]


def _reported(
    callback: Callable[..., object], history: list[Scalar], current: list[Array], asked: Floating
) -> object:
    """Call the callback, which may change the parameters in place."""
    if asked is asked.working:
        return callback(len(history), history[-1], current)
    shown = _handed_out(current, asked)
    with unlocked():
        ends = callback(len(history), history[-1], shown)
    for array, changed in zip(current, shown, strict=True):
        array[...] = asked.working.array(changed)
    return ends


def checked_result(found: Any, parameters: Sequence[Array]) -> tuple[Scalar, Sequence[Array]]:
    """Return an objective's result if each gradient is like its parameter; numpy would broadcast it."""
    is_pair = isinstance(found, tuple | list) and len(found) == 2
    if not is_pair or np.ndim(found[0]) or not np.iterable(found[1]):
        raise InputError("an objective returns a number and a list of gradients, one for each parameter")
    given, wanted = (
        [f"{'N-digit' if one.dtype.hasobject else 'float'} {one.shape}" for one in map(np.asarray, arrays)]
        for arrays in (found[1], parameters)
    )
    if given != wanted:
        raise MismatchError(f"the gradients are {some(given)}, but the parameters are {some(wanted)}")
    return found[0], list(found[1])


def is_finite(value: Scalar) -> bool:
    """Say whether a scalar of any floating arithmetic is finite, however large."""
    return math.isfinite(value) if isinstance(value, float | np.floating) else math.isfinite(value * 0)
