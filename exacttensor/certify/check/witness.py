"""What a witness is: data that the checker turns into proved bounds, or refuses.

Nothing in a witness is believed. Each class tests the hypotheses of its theorem on its own fields, so that any
values give true bounds or none.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from itertools import accumulate, zip_longest
from typing import Any, Generic, TypeVar

from flint import arb

from exacttensor.arithmetic import Balls
from exacttensor.errors import DivergenceError, ExactTensorError, InputError, SingularError

Subject = TypeVar("Subject")
Method = TypeVar("Method", bound=Callable[..., Any])


class UnprovedError(ExactTensorError):
    """A hypothesis of a theorem fails."""


FAILURES = (UnprovedError, InputError, DivergenceError, SingularError)
"""The ways in which a proof fails: also an integral that diverges, or a pencil that cannot be enclosed."""


def require(condition: object, failure: str) -> None:
    """Raise unless a hypothesis holds."""
    if not condition:
        raise UnprovedError(failure)


@dataclass(frozen=True)
class LevelBounds:
    """Proved: level k is at least `lower[k]`, which may be −∞, and at most `upper[k]` where that is given.

    Only the checker makes these, and a theorem that needs a gap takes it in no other form.
    """

    lower: tuple[arb, ...]
    upper: tuple[arb, ...] = ()

    @staticmethod
    def of(lower: Iterable[arb], count: int, upper: Iterable[arb] = ()) -> "LevelBounds":
        """Return exact points for `count` levels. A bound for one level is a bound for those above it."""
        points = [ball.lower() if ball.is_finite() else arb.neg_inf() for ball in lower][:count]
        points += [arb.neg_inf()] * (count - len(points))
        return LevelBounds(tuple(accumulate(points, max)), tuple(ball.upper() for ball in upper)[:count])


class Witness(ABC, Generic[Subject]):
    """The free choices in a proof of lower bounds for the levels of an operator."""

    @abstractmethod
    def levels(self, operator: Subject, count: int, balls: Balls) -> LevelBounds:
        """Return bounds for the `count` lowest levels, or raise one of `FAILURES`. Call it in `balls.context()`."""


def remembered(method: Method) -> Method:
    """Keep a method's results on the witness, so that what a search has had checked is not checked again.

    They are not saved: a witness that is read from a record starts with none.
    """

    @wraps(method)
    def remembering(witness: object, *arguments: object) -> object:
        known, key = witness.__dict__.setdefault("_remembered", {}), (method.__name__, *arguments)
        if key not in known:
            known[key] = method(witness, *arguments)
        return known[key]

    return remembering  # type: ignore[return-value]


@dataclass(frozen=True, eq=False)
class Best(Witness[Subject]):
    """The best bounds that any of several witnesses gives."""

    witnesses: tuple[Witness[Subject], ...] = ()

    def levels(self, operator: Subject, count: int, balls: Balls) -> LevelBounds:
        found = [LevelBounds.of((), count)]
        for witness in self.witnesses:
            with suppress(*FAILURES):
                found.append(witness.levels(operator, count, balls))
        lower = map(max, zip(*(levels.lower for levels in found), strict=True))
        upper = map(min, zip_longest(*(levels.upper for levels in found), fillvalue=arb.pos_inf()))
        return LevelBounds(tuple(lower), tuple(upper))
