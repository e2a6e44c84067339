"""`cross`: a tree tensor from a function of its indices."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from exacttensor.arithmetic import Array, Floating
from exacttensor.checks import Seed, as_list, generator, whole
from exacttensor.errors import InputError, LimitError
from exacttensor.tensors import arguments
from exacttensor.tensors.cross.calls import MAX_CALLS, BlackBox, Checkpoint, calling
from exacttensor.tensors.cross.convergence import MAX_DIMENSION, MAX_RANK, BlackBoxResult, read_precision
from exacttensor.tensors.cross.on_grid import CHECKS, interpolate
from exacttensor.tensors.cross.quantised import MAX_QUANTISED_SIZE, Quantisation
from exacttensor.tensors.tree_tensor import TreeTensor

MAX_SIZE = 1_000_000
"""Of one variable. A longer one is quantised."""


@dataclass(frozen=True, repr=False)
class Cross(BlackBoxResult):
    """A tree tensor, its estimated relative error in the Frobenius norm, and the calls that it took."""

    tensor: TreeTensor
    quantisation: Quantisation | None = None
    """If the variables were quantised, the way between their indices and the tensor's."""

    def entries(self, indices: ArrayLike) -> Any:
        """Return the tensor's entries at indices (…, d) such as the function takes."""
        return self.tensor.entries(
            indices if self.quantisation is None else self.quantisation.digits(indices)
        )

    def __repr__(self) -> str:
        return f"Cross(largest rank {max(self.tensor.ranks)}, {self._outcome()})"


def cross(
    function: BlackBox,
    shape: Sequence[int],
    *,
    tol: float | None = None,
    tree: arguments.TreeLike = None,
    digits: int | None = None,
    arithmetic: Floating | None = None,
    quantise: bool = False,
    start: ArrayLike | None = None,
    max_rank: int = 100,
    max_calls: int = MAX_CALLS,
    checks: int = CHECKS,
    vectorised: bool = True,
    executor: Executor | None = None,
    checkpoint: Checkpoint = None,
    seed: Seed = 0,
) -> Cross:
    """Return a tree tensor within the relative error `tol` of the entries that `function` gives.

    `function` maps an (n, d) array of indices to n values, or with `vectorised=False` one index to a number. It
    is called at O(d r³ + d n r) indices, for sizes n and ranks r, and never twice at one. The error is estimated
    at `checks` random entries. `start` lists indices near which the tensor is known to be large, which a
    search might not find. With `quantise`, the tensor has a variable for each prime factor of each size.
    Batches of calls run on `executor`, and are kept in the file `checkpoint`.
    """
    sizes = [whole(size, "a size", 1, MAX_QUANTISED_SIZE) for size in as_list(shape) or ()]
    if not sizes:
        raise InputError(f"shape is a list of sizes, one for each variable, not {shape!r}")
    signature = f"indices of {len(sizes)} variables"
    starts = None if start is None else arguments.indices(start, tuple(sizes))[0]
    quantisation = Quantisation.of(sizes) if quantise else None
    if quantisation is not None:
        sizes, starts = list(quantisation.shape), None if starts is None else quantisation.digits(starts)
    if max(sizes) > MAX_SIZE:
        raise LimitError(
            f"a size, or with quantise=True a prime factor of it, is at most {MAX_SIZE:,}, not {max(sizes):,}"
        )
    whole(len(sizes), "the number of variables", 1, MAX_DIMENSION)
    tol, working = read_precision(tol, arithmetic, digits)
    rng = generator(seed)
    layout = arguments.tree(tree, len(sizes), rng)
    limits = whole(max_rank, "max_rank", 1, MAX_RANK), whole(checks, "checks", 10, 10**6)
    with calling(function, signature, working, vectorised, max_calls, executor, checkpoint) as calls:

        def entries(indices: Array) -> Array:
            indices = indices if quantisation is None else quantisation.indices(indices)
            return calls.at(indices, indices.__getitem__)

        tensor, error, reason = interpolate(
            entries,
            calls,
            sizes,
            layout,
            lambda cores: TreeTensor(layout, cores, working),
            tol,
            working,
            rng,
            *limits,
            None if starts is None or not len(starts) else np.asarray(starts),
        )
    result = Cross(error, len(calls), not reason, reason, tensor, quantisation)
    result.warn(tol)
    return result
