from dataclasses import replace

import mpmath
import numpy as np
import pytest

from exacttensor.learn.classification.factor_products import Factors
from exacttensor.learn.classification.feature_box import FeatureBox
from exacttensor.learn.classification.model import Disturbance, MultiOutputModel
from exacttensor.learn.classification.training import Training

mp = mpmath.mp.clone()
mp.dps = 50
exact = np.vectorize(mp.mpf, otypes=[object])

X = np.array([[0, 0.3, 2], [1.5, 0, 0], [0.7, 1.1, 0], [0, 0, 0]])
TARGETS = np.array([[1, 0, 0], [0, 1, 0], [0.1, 0.1, 0.8], [0, 1, 0]])
BOX = FeatureBox(np.zeros(3), np.full(3, 2.0), np.zeros(3), sparse=True)
KEPT = np.array([[1, 1, 0, 1], [1, 1, 1, 1], [1, 0, 1, 1]], bool)


def reference_loss(parameters, gain):
    """The model as its docstring defines it, one scalar at a time at 50 digits."""
    weights, coefficients, *layers = parameters

    def basis(j, x):
        signal = np.array([mp.mpf(x) - 1])
        if not layers:
            return np.array([mp.legendre(k + 1, signal[0]) for k in range(coefficients.shape[1])])
        for matrix, bias in zip(layers[::2], layers[1::2], strict=True):
            signal = np.array([mp.tanh(z) for z in matrix[j] @ signal + bias[j, :, 0]])
        return signal

    total = 0
    for row, kept, targets in zip(X, KEPT.T, TARGETS, strict=True):
        factors = [
            1 + (basis(j, row[j]) - basis(j, 0)) @ coefficients[j] * gain for j in np.flatnonzero(kept)
        ]
        logits = np.prod(factors, axis=0) @ weights
        total += mp.log(sum(map(mp.exp, logits))) * sum(exact(targets)) - logits @ exact(targets)
    return total / len(X)


@pytest.mark.parametrize("widths", [(1,), (2,), (1, 3, 2)], ids=["linear", "quadratic", "network"])
def test_loss_and_gradient_match_finite_differences_at_50_digits(widths):
    model = replace(MultiOutputModel.start(BOX, X, widths, 2, 3, np.random.default_rng(0)), gain=2.0)
    point, step = [exact(array) for array in model.parameters], mp.mpf(10) ** -25
    loss, differences = reference_loss(point, 3), []
    for array in point:
        for index in np.ndindex(array.shape):
            array[index] += step
            differences.append(float((reference_loss(point, 3) - loss) / step))
            array[index] -= step
    for compiled in (False, True):
        value, gradients = model.loss_and_gradient(X, TARGETS, compiled, Disturbance(kept=KEPT, boost=1.5))
        assert value == pytest.approx(float(loss), rel=1e-14)
        np.testing.assert_allclose(np.concatenate([g.ravel() for g in gradients]), differences, 1e-11, 1e-14)


@pytest.mark.parametrize(
    ("size", "to_features", "masked"), [(1, False, True), (1, False, False), (2, True, True)]
)
def test_the_kernels_agree_with_numpy_across_tiles_and_blocks(size, to_features, masked):
    rng = np.random.default_rng(0)
    active = rng.random((61, 59)) < 0.6 if masked else None
    arrays = rng.normal(size=(61, size, 59)), active, rng.normal(size=(61, size, 75))
    plain, compiled = Factors(*arrays, False), Factors(*arrays, True)
    np.testing.assert_allclose(compiled.product(), plain.product(), rtol=1e-8)
    weighted = plain.product() * rng.normal(size=(59, 75))
    pairs = zip(
        compiled.pull_back(weighted, to_features), plain.pull_back(weighted, to_features), strict=True
    )
    for found, expected in list(pairs)[: 1 + to_features]:
        np.testing.assert_allclose(found, expected, rtol=1e-7)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_factor_of_zero_has_the_product_of_the_others_as_its_gradient(compiled):
    coefficients = np.array([-1.0, 2, 4]).reshape(3, 1, 1)
    factors = Factors(np.ones((3, 1, 1)), np.ones((3, 1), bool), coefficients, compiled)
    product = factors.product()
    assert product.item() == pytest.approx(0, abs=1e-14)
    assert factors.pull_back(product, False)[0].ravel() == pytest.approx([15, 0, 0], abs=1e-14)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_product_survives_leaving_the_range_of_floats_on_its_way(compiled):
    up, down = np.full(2000, 7.0), np.full(2000, -0.875)
    coefficients = np.stack([np.r_[up, down], np.r_[down, up], np.r_[up, up]], axis=1)[:, None]
    factors = Factors(np.ones((4000, 1, 1)), np.ones((4000, 1), bool), coefficients, compiled)
    mantissas, exponents = factors.scaled_product()
    assert mantissas.tolist() == [[0.5] * 3]
    assert exponents.tolist() == [[1, 1, 12001]]


def test_dropout_keeps_the_mean_and_noise_has_its_deviation():
    training = Training(
        1, 1, 0.1, noise=0.2, dropout=0.3, sparsity=0, label_smoothing=0, alpha=0, verbose=False
    )
    disturbance = training.disturbance((301, 301), np.random.default_rng(0))
    assert disturbance.kept.mean() == pytest.approx(0.7, abs=0.01)
    assert disturbance.kept.mean() * disturbance.boost == pytest.approx(1, abs=0.01)
    assert disturbance.shifts.std() == pytest.approx(0.2 * 2, rel=0.02)  # [−1, 1] has length two
    assert disturbance.shifts.mean() == pytest.approx(0, abs=0.01)
