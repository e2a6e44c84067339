"""A fitted regression in use: its predictions anywhere, and its averages under the laws of its inputs."""

import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from exacttensor.arithmetic import FLOAT64
from exacttensor.arithmetic.wide_range import Scaling
from exacttensor.checks import for_each
from exacttensor.errors import ExtrapolationWarning, InputError
from exacttensor.functions.laws import law_name
from exacttensor.functions.statistics import Analysis, Moments
from exacttensor.functions.tree import TreeFunction
from exacttensor.learn.inputs.columns import in_order
from exacttensor.learn.regression.fitted_inputs import Input, InputLaw, Laws, continued
from exacttensor.storage.archive import Record
from exacttensor.tabulation import Table
from exacttensor.tensors import evaluate as samples

_OUTSIDE = 0.03
"""The share of a law's variance that may lie past the domain without a warning."""
_EXTRAPOLATED = 0.15
"""The share of the model's variance that may come from there."""


@dataclass(frozen=True)
class Averages:
    """The mean under some laws, the analysis of the variance, and the reason to distrust them, if any."""

    mean: float
    analysis: Analysis
    doubt: str | None

    @property
    def variance(self) -> float:
        return self.analysis.variance().value()


@dataclass(frozen=True)
class Surrogate:
    """A tree function, its inputs, and the least and greatest target that it was fitted to."""

    function: TreeFunction
    inputs: Sequence[Input]
    target_range: tuple[float, float]
    one_at_a_time: bool
    """Whether the rows only left one base point along single columns."""
    heavy_tailed: bool
    """Whether single rows held much of the targets' variance."""

    def __call__(self, X: np.ndarray) -> np.ndarray:
        for one, x in zip(self.inputs, X.T, strict=True):
            if count := np.count_nonzero(one.unseen(x)):
                message = f"{count:,} rows have a level of {one.name!r} that the fit never saw"
                warnings.warn(f"{message}; they get the average over its levels", ExtrapolationWarning, 3)
        return continued(self._inside, X, self.inputs)

    def _inside(self, X: np.ndarray) -> np.ndarray:
        tensor = self.function.tensor

        def leaf_values(node: int, block: slice, _: Scaling) -> np.ndarray:
            variable = tensor.tree.variable[node] or 0
            return self.inputs[variable].values(X[block, variable], tensor.cores[node])

        values = samples.evaluate(tensor.tree, tensor.cores, FLOAT64, len(X), leaf_values)
        return samples.shaped(values, tensor.exponent, (len(X),)).value()

    def _each_law(self, laws: Laws) -> list[InputLaw]:
        """Return a law for each input, from one for all, a list, or {name or position: law}."""
        names = [one.name for one in self.inputs]
        return for_each(
            in_order(laws, names), len(names), lambda law: "uniform" if law is None else law, "law"
        )

    def averages(self, laws: Laws, exact: bool) -> Averages:
        """Average over independent inputs. An `exact` model is trusted between the rows, all over its domain."""
        tensor, each = self.function.tensor, self._each_law(laws)
        leaves, outside = zip(*map(_moments, self.inputs, each), strict=True)
        mean = tensor.contract({j: one.mean[0] for j, one in enumerate(leaves)})
        found = Averages(mean, Analysis(tensor, leaves), None)
        doubt = self._beyond_domain(each, outside, found) or self._beyond_rows(found, exact)
        return replace(found, doubt=doubt)

    def _beyond_domain(
        self, laws: Sequence[InputLaw], outside: Sequence[float], found: Averages
    ) -> str | None:
        one = self.inputs[int(np.argmax(outside))]
        domain = f"the model's domain, [{one.ends[0]:.6g}, {one.ends[1]:.6g}]"
        if max(outside) > _OUTSIDE:
            return f"the law of {one.name!r} has {max(outside):.0%} of its variance outside {domain}"
        if max(outside) > 0 and self.heavy_tailed:
            return f"a few extreme rows hold much of the variance, and the law of {one.name!r} goes past them"
        if max(outside) > 0:  # a steep response can make much of a slight tail
            levelled = [replace(one, reach=np.zeros(2)) for one in self.inputs]
            inside = Analysis(
                self.function.tensor, [_moments(*pair)[0] for pair in zip(levelled, laws, strict=True)]
            )
            if (part := inside.variance().value()) < (1 - _EXTRAPOLATED) * found.variance > 0:
                share = f"{1 - part / found.variance:.0%} of the variance"
                return (
                    f"{share} comes from tails of the laws that no row reaches, such as that of {one.name!r}"
                )
        return None

    def _beyond_rows(self, found: Averages, exact: bool) -> str | None:
        if self.one_at_a_time:
            return "the rows vary one column at a time, which shows no interaction"
        least, greatest = self.target_range
        distance = math.hypot(found.mean - (least / 2 + greatest / 2), math.sqrt(abs(found.variance)))
        if not exact and distance > 0.6 * (greatest - least) > 0:
            return (
                f"the rows fill too little of the domain: across it the model is far outside the targets' range, "
                f"[{least:.6g}, {greatest:.6g}]. The columns may be dependent, or far from these laws; "
                "the law 'data' takes their own"
            )
        return None

    def report(self, laws: Laws, exact: bool, sizes: Sequence[int]) -> str:
        """Return the averages, and a table of the inputs, which were fitted with `sizes` functions."""
        averages, each = self.averages(laws, exact), self._each_law(laws)
        shares: Sequence[tuple[str | None, str | None]] = [(None, None)] * len(sizes)
        with suppress(InputError):  # a constant has no indices
            if not averages.doubt:
                shares = [(f"{first:.6f}", f"{total:.6f}") for first, total in averages.analysis.indices().T]
        stated = any(law != "uniform" for law in each)
        header = ["variable", "domain", "degree", *["law"] * stated, "Sobol first order", "Sobol total"]
        rows = [
            (one.name, *one.description(size), *[law_name(law)] * stated, *pair)
            for one, size, law, pair in zip(self.inputs, sizes, each, shares, strict=True)
        ]
        inputs = "inputs with the laws" if stated else "uniform inputs on the domain"
        line = f"For independent {inputs} below: mean {averages.mean:.8g}, variance {averages.variance:.8g}"
        if averages.doubt:
            line = f"No mean or Sobol indices, since {averages.doubt}"
        return f"{line}\n{Table(header, rows)}"

    def to_record(self) -> Record:
        inputs = [one.to_record() for one in self.inputs]
        rows = {key: getattr(self, key) for key in ("target_range", "one_at_a_time", "heavy_tailed")}
        return {"function": self.function.to_record(), "inputs": inputs, **rows}

    @classmethod
    def from_record(cls, record: Record, names: Sequence[str]) -> Self:
        function = TreeFunction.from_record(record["function"])
        inputs = [
            Input.from_record(*one) for one in zip(record["inputs"], names, function.bases, strict=True)
        ]
        least, greatest = map(float, record["target_range"])
        flags = bool(record["one_at_a_time"]), bool(record["heavy_tailed"])
        return cls(function, inputs, (least, greatest), *flags)


def _moments(one: Input, law: InputLaw) -> tuple[Moments, float]:
    try:
        return one.moments(law)
    except InputError as error:
        raise type(error)(f"the law of {one.name!r}: {error}") from None
