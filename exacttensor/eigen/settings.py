"""The checked options of a solve."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from math import prod
from typing import SupportsFloat, TypeAlias

from exacttensor.adapt.policy import LEAST_TOLERANCE
from exacttensor.arithmetic import Floating
from exacttensor.bases.arguments import MAX_SIZE
from exacttensor.checks import positive, whole
from exacttensor.errors import InputError, LimitError, MismatchError
from exacttensor.formulas.numbers import exact_number
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.parameters import reading
from exacttensor.tensors.tree import DimensionTree

MAX_STATES = 500
MAX_RANK = 1000
DESCENT_TOLERANCE, DESCENT_STEPS, DESCENT_RANK = 1e-6, 1000, 10
"""The defaults of a descent; the rank is that for a coupled problem."""

Number: TypeAlias = float | str | SupportsFloat
States: TypeAlias = TreeFunction | CPFunction


@dataclass(frozen=True)
class SolveSettings:
    """`None` leaves a choice to the method.

    `start` holds the states of an earlier result. It `continues` if that was of the same problem, and
    `start_is_whole` if its search cannot have ended with a state missing.
    """

    method: str
    arithmetic: Floating
    tol: float | None = None
    atol: float | None = None
    states: int = 1
    first: int = 0
    sizes: tuple[int, ...] | None = None
    rank: int | None = None
    steps: int | None = None
    seed: int = 0
    tree: DimensionTree | None = None
    start: States | None = None
    continues: bool = False
    start_is_whole: bool = False
    learning_rate: float | None = None
    progress: bool = False
    metastable: bool = False
    executor: Executor | None = None

    @property
    def known_states(self) -> int:
        """How many states the start holds."""
        return self.start.outputs if isinstance(self.start, TreeFunction) else int(self.start is not None)

    @property
    def tolerance_binds(self) -> bool:
        """Whether running out of steps is a miss; not if `steps` was given in place of a tolerance."""
        return bool(self.tol or self.atol) or self.steps is None

    @property
    def on_tree(self) -> bool:
        """Whether a descent is on a tree, and not in CP form."""
        return self.tree is not None or self.states > 1 or isinstance(self.start, TreeFunction)

    def tree_for(self, dimension: int) -> DimensionTree:
        """Return the tree asked for, or that of the start, or a linear one."""
        if self.tree is None and isinstance(self.start, TreeFunction):
            return self.start.tree
        return DimensionTree.linear(dimension) if self.tree is None else self.tree


def read_positive(value: Number | None, name: str) -> float | None:
    """Return a positive number, given also as text, or None."""
    if value is None:
        return None
    with reading(name):
        exact = exact_number(value)
    number = positive(exact, name)
    if not LEAST_TOLERANCE <= number <= 1 / LEAST_TOLERANCE:
        raise LimitError(f"{name} is {value}; it must lie between {LEAST_TOLERANCE:g} and its inverse")
    return number


def read_sizes(size: int | Iterable[int] | None, dimension: int, states: int) -> tuple[int, ...] | None:
    """Return one basis size for each variable, from one for all or from a list."""
    if size is None:
        return None
    given = list(size) if isinstance(size, Iterable) and not isinstance(size, str) else [size]
    if len(given) not in (1, dimension):
        raise MismatchError(f"size takes one value or {dimension}, not {len(given)}")
    sizes = tuple(whole(one, "size", 1, MAX_SIZE) for one in given) * (dimension // len(given))
    if prod(sorted(sizes)[-MAX_STATES.bit_length() :]) < states:
        raise InputError(f"bases of these sizes hold only {prod(sizes)} states, not {states}; raise the size")
    return sizes
