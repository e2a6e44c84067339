"""The multi-output model and the tensor neural network.

An epoch is 469 Adam steps on MNIST, of degree 1 and rank 100, in float32 and without dropout. Ours is a whole
`fit` of one epoch from the raw bytes. The peers get their features ready-made, are not charged for compiling,
and must give our loss on the first batch; their cost does not depend on the data, so they run 24 steps, scaled
to 469. They multiply all 784 factors, and we skip the blank pixels; the dense rows have none to skip.

The small digits were among the sets on which the defaults were tuned, so their scores are not held out.
"""

import resource
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import StratifiedKFold, cross_val_score

from benchmarks.harness import (
    SHARED,
    Row,
    at_least,
    at_most,
    duration,
    interleaved,
    skipped,
    speedup,
    summary,
    timed,
)
from benchmarks.peers.classifier_epochs import jax_epoch, torch_epoch
from exacttensor.datasets.mnist import load_mnist
from exacttensor.experiments import table3, tnn
from exacttensor.experiments.report import Settings
from exacttensor.learn import LowRankClassifier

MNIST = SHARED / "data" / "mnist"
RANK, BATCH, PEER_STEPS = 100, 128, 24
LEAST_ACCURACY = {"fnn": 97.5, "linear": 91.5, "pltm": 98.0, "tnn": 94.5}
MOST_ERROR = {"laplacian": 1e-6, "oscillator": 1e-5}


def rows() -> Iterator[Row]:
    if MNIST.is_dir():
        yield from _table3()
        yield from _epochs()
    else:
        yield skipped("MNIST", "needs its four files in ../shared/data/mnist")
    yield from _small()
    yield from summary("Eigenvalues by the tensor neural network, d = 10", _eigenvalues())


def _table3() -> Iterator[Row]:
    for model, row in zip(table3.MODELS, table3.run(Settings(data=MNIST)).rows, strict=True):
        ours, paper = duration(row["seconds"]), f"paper: about {model.published:.0%}"
        yield at_least(
            f"MNIST, {model.label}", 100 * row["accuracy"], LEAST_ACCURACY[model.name], "%", ours, paper
        )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    yield at_most("Peak memory of the process, all four models", peak / 1e9, 1.5, " GB")


def _epochs() -> Iterator[Row]:
    data = load_mnist(MNIST)
    X, y = data.train_images.reshape(-1, 784), data.train_labels
    dense = X | np.random.default_rng(0).integers(0, 16, X.shape, np.uint8)
    plain: dict[str, Any] = dict.fromkeys(("noise", "dropout", "sparsity", "label_smoothing", "alpha"), 0)
    classifier = LowRankClassifier(RANK, domain=(0, 255), epochs=1, linear=False, **plain, random_state=0)
    model = classifier.fit(X, y).model_
    count = PEER_STEPS * BATCH
    features = (X[:count] * np.float32(2 / 255 * model.gain)).reshape(PEER_STEPS, BATCH, -1)
    problem = features, y[:count].reshape(PEER_STEPS, BATCH), [model.parameters[0], model.parameters[1][:, 0]]
    peers = {
        "PyTorch autograd": torch_epoch(*problem),
        "jitted JAX": jax_epoch(*problem, divide=False),
        "jitted JAX with a hand-written gradient": jax_epoch(*problem, divide=True),
    }
    loss, _ = model.loss_and_gradient(X[:BATCH], np.eye(10, dtype=np.float32)[y[:BATCH]], compiled=True)
    for peer in peers.values():
        np.testing.assert_allclose(peer(), loss, rtol=1e-4)
    ours, ours_dense, *theirs = interleaved(
        lambda: classifier.fit(X, y), lambda: classifier.fit(dense, y), *peers.values(), rounds=3
    )
    epochs = {name: seconds * len(X) / count for name, seconds in zip(peers, theirs, strict=True)}
    fastest = min(epochs, key=epochs.__getitem__)
    for name in dict.fromkeys(["PyTorch autograd", fastest]):
        yield speedup("MNIST epoch", ours, name, epochs[name], 3)
    yield speedup("The same on dense rows", ours_dense, fastest, epochs[fastest], 2)


def _small() -> Iterator[Row]:
    X, y = load_digits(return_X_y=True)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    seconds, scores = timed(lambda: cross_val_score(LowRankClassifier(random_state=0), X, y, cv=folds))
    yield at_least("Small digits, defaults, five folds", 100 * scores.mean(), 97, "%", duration(seconds))


def _eigenvalues() -> Iterator[Row]:
    found = {(row["problem"], row["model"]): row for row in tnn.run(Settings()).rows}
    for problem, limit in MOST_ERROR.items():
        network, polynomial = found[problem, "tnn"], found[problem, "pltm"]
        beside = f"polynomial model: {polynomial['error']:.1e} in {duration(polynomial['seconds'])}"
        case = f"Network's relative error, {problem}, d = 10"
        yield at_most(case, network["error"], limit, "", duration(network["seconds"]), beside)
