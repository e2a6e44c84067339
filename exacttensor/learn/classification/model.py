"""The multi-output model uₗ(x) = Σᵢ wᵢₗ Πⱼ φᵢⱼ(xⱼ), its softmax loss and the gradient of that loss.

A factor is φᵢⱼ(x) = 1 + gain · Σₖ aⱼₖᵢ (hⱼₖ(x) − hⱼₖ(anchorⱼ)), where the hⱼₖ are Legendre polynomials or the
last hidden layer of variable j's network. Any factor that does not vanish at the anchor is a multiple
of one of these, and w absorbs the multiple. So products start near one however many factors they have,
and a variable at its anchor costs nothing.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.polynomial.legendre import legvander

from exacttensor.errors import LimitError, MismatchError
from exacttensor.functions.network_layers import Signal, backward, forward, random_layers
from exacttensor.learn.classification.factor_products import COMPILE_FROM_WORK, MAX_DENSE_FACTORS, Factors
from exacttensor.learn.classification.feature_box import FeatureBox
from exacttensor.storage.archive import Record

# Adam moves every coefficient by about the learning rate. The gain holds a typical row's Σ|features| to
# REACH, so that one step changes a product by the same ratio at any dimension.
REACH = 12.0
START_SPREAD = 0.2  # of the logarithm of a product
EVALUATED_ROWS = 256
MAX_PARAMETERS = 2**27


@dataclass(frozen=True)
class Disturbance:
    """What training does to a batch, in (d, n) arrays.

    `shifts` are added to the coordinates. Factors outside the mask `kept` are one, and the features of the
    others are multiplied by `boost`.
    """

    shifts: np.ndarray | None = None
    kept: np.ndarray | None = None
    boost: float = 1.0


UNDISTURBED = Disturbance()


@dataclass(frozen=True)
class LinearPart:
    """The coordinates of x in `box`, times `slopes` (d, outputs): d more products, each of one factor."""

    box: FeatureBox
    slopes: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.box.coordinates(X, np.float64)[:, :-1].T @ self.slopes


@dataclass(frozen=True)
class MultiOutputModel:
    """`parameters` are w (r, outputs), a (d, b, r), then the networks' hidden layers if there are any.

    A trained model may have `offsets` and a `linear` part, which `outputs` adds to u.
    """

    box: FeatureBox
    gain: float
    parameters: list[np.ndarray]
    offsets: np.ndarray | float = 0.0
    linear: LinearPart | None = None

    @classmethod
    def start(
        cls,
        box: FeatureBox,
        survey: np.ndarray,
        widths: Sequence[int],
        rank: int,
        outputs: int,
        rng: np.random.Generator,
    ) -> "MultiOutputModel":
        """Return a random model scaled to the rows `survey`.

        `widths` is (degree,) for polynomials, and (1, hidden widths...) for networks.
        """
        dimension = len(box.anchor)
        size = rank * outputs + dimension * (sum(map(math.prod, pairwise([*widths, rank]))))
        if size > MAX_PARAMETERS:
            raise LimitError(f"the model would have {size:,} parameters; the limit is {MAX_PARAMETERS:,}")
        weights = rng.normal(0, rank**-0.5, (rank, outputs))
        coefficients = rng.normal(0, 1, (dimension, widths[-1], rank))
        model = cls(box, 1.0, [weights, coefficients, *random_layers(dimension, widths, rng)])
        features = model._factors(survey[:EVALUATED_ROWS], compiled=False)[0].features
        rows = features.shape[2]
        gain = REACH / max(float(np.abs(features).sum()) / rows, REACH)
        coefficients *= START_SPREAD / max(gain * float(np.linalg.norm(features)) / rows**0.5, 1)
        return replace(model, gain=gain)

    def to_record(self) -> Record:
        """Return the model as data."""
        return asdict(self)

    @classmethod
    def from_record(cls, record: Record) -> "MultiOutputModel":
        """Invert `to_record`, checking the shapes that the compiled kernels rely on."""
        box, (weights, coefficients, *layers) = FeatureBox(**record["box"]), record["parameters"]
        size = layers[-1].shape[1] if layers else coefficients.shape[1]
        if coefficients.shape != (len(box.anchor), size, len(weights)):
            raise MismatchError(f"the coefficients have the wrong shape, {coefficients.shape}")
        part = record["linear"]
        linear = part and LinearPart(FeatureBox(**part["box"]), part["slopes"])
        return cls(box, float(record["gain"]), record["parameters"], record["offsets"], linear)

    def astype(self, dtype: np.dtype | type) -> "MultiOutputModel":
        """Return the model with parameters of `dtype`, in which it then computes."""
        return replace(self, parameters=[array.astype(dtype, copy=False) for array in self.parameters])

    def worth_compiling(self, rows: int, batch_size: int) -> bool:
        """Return whether `rows` rows, in batches, should go through the compiled kernels."""
        dimension, size, rank = self.parameters[1].shape
        held = dimension * rank * min(rows, batch_size)
        return rows * dimension * size * rank >= COMPILE_FROM_WORK or held > MAX_DENSE_FACTORS

    def outputs(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return u at the rows X, in float64, as mantissas (n, outputs) and exponents of two (n, 1)."""
        model = self.astype(np.float64)
        weights = model.parameters[0]
        compiled = self.worth_compiling(4 * len(X), 1)  # numpy is slower in float64, block by block
        mantissas, exponents = np.empty((len(X), weights.shape[1])), np.empty((len(X), 1), np.int32)
        for start in range(0, len(X), EVALUATED_ROWS):
            rows = slice(start, start + EVALUATED_ROWS)
            terms, shifts = model._factors(X[rows], compiled)[0].scaled_product()
            exponents[rows] = shifts.max(axis=1, keepdims=True, initial=0)
            added = self.offsets + (self.linear(X[rows]) if self.linear else 0)
            mantissas[rows] = np.ldexp(terms, shifts - exponents[rows]) @ weights + np.ldexp(
                added, -exponents[rows]
            )
        return mantissas, exponents

    def log_probabilities(self, X: np.ndarray) -> np.ndarray:
        """Return ln softmax(u) at the rows X, however large u is."""
        mantissas, exponents = self.outputs(X)
        with np.errstate(over="ignore"):  # −inf is then right to the last bit of the probability
            return log_softmax(np.ldexp(mantissas - mantissas.max(axis=1, keepdims=True), exponents))

    def logits(self, X: np.ndarray, compiled: bool, disturbance: Disturbance) -> np.ndarray:
        """Return u at the rows X as training sees it: in the parameters' type, and with no exponents."""
        return self._factors(X, compiled, disturbance)[0].product() @ self.parameters[0]

    def loss_and_gradient(
        self, X: np.ndarray, targets: np.ndarray, compiled: bool, disturbance: Disturbance = UNDISTURBED
    ) -> tuple[float, list[np.ndarray]]:
        """Return the mean over the rows of −Σₗ targetsₗ ln softmax(u(x))ₗ, and its gradient in `parameters`.

        Each row of `targets` sums to its weight. Compiled, the cost is O(r b) for each entry off its anchor.
        """
        weights, _, *layers = self.parameters
        factors, signals = self._factors(X, compiled, disturbance)
        products = factors.product()
        # In Fortran order, sums over few classes are fast.
        logarithms = log_softmax((weights.T @ products.T).T)
        # Probabilities far below a rounding unit would be subnormal further on, which is slow.
        residuals = (
            np.exp(np.maximum(logarithms, -40)) * targets.sum(axis=1, keepdims=True) - targets
        ) / len(X)

        to_coefficients, to_features = factors.pull_back(products * (residuals @ weights.T), bool(layers))
        gradients = [products.T @ residuals, to_coefficients]
        if to_features is not None:
            adjoint = np.empty_like(signals[-1].values)
            np.multiply(to_features, self.gain * disturbance.boost, out=adjoint[..., :-1])
            adjoint[..., -1] = -np.einsum("jks->jk", adjoint[..., :-1])
            gradients += backward(layers, signals, Signal(adjoint))
        return -float(np.vdot(logarithms, targets)) / len(X), gradients

    def _factors(
        self, X: np.ndarray, compiled: bool, disturbance: Disturbance = UNDISTURBED
    ) -> tuple[Factors, list[Signal]]:
        """Return the factors at the rows X, and the networks' signals."""
        _, coefficients, *layers = self.parameters
        points = self.box.coordinates(X, coefficients.dtype)
        if disturbance.shifts is not None:
            points[:, :-1] += disturbance.shifts
        active = disturbance.kept
        if self.box.sparse:
            off_anchor = points[:, :-1] != points[:, -1:]
            active = off_anchor if active is None else off_anchor & active
        # Degree one needs only entrywise work, which is fastest in the rows' own order.
        linear = not layers and coefficients.shape[1] == 1
        signals = forward(layers, Signal((points if linear else points.copy())[:, None]))
        values = signals[-1].values
        if not (layers or linear):
            degree = coefficients.shape[1]
            edge = 1 + 9 / degree**2  # noise leaves [−1, 1], and further out a polynomial would explode
            values = legvander(values[:, 0].clip(-edge, edge), degree)[..., 1:].mT
        # The reverse pass through a network needs its values again.
        features = np.subtract(
            values[..., :-1], values[..., -1:].copy(), out=None if layers else values[..., :-1]
        )
        features *= self.gain * disturbance.boost
        return Factors(features, active, coefficients, compiled), signals


def log_softmax(logits: np.ndarray, axis: int = -1) -> np.ndarray:
    """Return the logarithm of the softmax along an axis; scipy's takes longer than a small batch does."""
    shifted = logits - logits.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
