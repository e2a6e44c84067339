"""Hu and Jin's Table 3: four classifiers on MNIST.

The paper gives no settings. Ours were chosen by training on the first 50,000 training images and scoring
on the other 10,000; the test images had no say.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from exacttensor.datasets.mnist import LabelledImages, load_mnist
from exacttensor.experiments.report import Report, Settings
from exacttensor.learn.estimators import LowRankClassifier
from exacttensor.progress import progress_bar
from exacttensor.tabulation import Table

OPTIONS = ("data", "samples")


@dataclass(frozen=True)
class Model:
    """One column of the table. `published` is the paper's approximate accuracy."""

    name: str
    label: str
    published: float
    estimator: type
    settings: dict[str, Any]


def _network(*hidden: int, epochs: int, rate: float) -> dict[str, Any]:
    return {"hidden_layer_sizes": hidden, "max_iter": epochs, "batch_size": 256, "learning_rate_init": rate}


_REGULARISERS = {"noise": 0, "dropout": 0.1, "sparsity": 0, "linear": False}

MODELS = (
    Model("fnn", "nonlinear network", 0.98, MLPClassifier, _network(256, epochs=10, rate=0.002)),
    Model("linear", "linear network", 0.92, MLPClassifier, _network(epochs=6, rate=0.003)),
    Model(
        "pltm",
        "polynomial model",
        0.95,
        LowRankClassifier,
        {"rank": 200, "degree": 1, "epochs": 12, **_REGULARISERS},
    ),
    Model(
        "tnn",
        "tensor neural network",
        0.95,
        LowRankClassifier,
        {
            "factors": "network",
            "rank": 32,
            "hidden": (4,),
            "epochs": 2,
            "learning_rate": 0.05,
            **_REGULARISERS,
        },
    ),
)


def run(settings: Settings) -> Report:
    data = load_mnist(settings.data)
    rows = list(_rows(data, settings))
    lines = [
        (model.label, f"{row['accuracy']:.2%}", f"about {model.published:.0%}", f"{row['seconds']:.1f}")
        for model, row in zip(MODELS, rows, strict=True)
    ]
    title = (
        f"Table 3: {'MNIST' if data.is_mnist else 'your images'}, "
        f"{rows[0]['training_images']:,} to train on and {len(data.test_labels):,} to test"
    )
    notes = [
        "The paper gives neither settings nor times. Ours, chosen on 10,000 of MNIST's training images:",
        *(
            f"  {model.name}: {model.estimator.__name__}"
            f"({', '.join(f'{key}={value!r}' for key, value in model.settings.items())})"
            for model in MODELS
        ),
        "MNIST is by Yann LeCun and Corinna Cortes, CC BY-SA 3.0."
        if data.is_mnist
        else "The files' sums are not MNIST's, so the paper's figures do not apply to them.",
    ]
    table = Table(("model", "test accuracy", "paper, on MNIST", "seconds to train"), lines, title)
    return Report("table3", rows, [table], notes)


def _rows(data: LabelledImages, settings: Settings) -> Iterator[dict[str, Any]]:
    labels = data.train_labels[: settings.samples]
    train, test = (
        images.reshape(len(images), -1) / np.float32(255)
        for images in (data.train_images[: settings.samples], data.test_images)
    )
    with progress_bar("Table 3", len(MODELS), settings.progress) as advance:
        for model in MODELS:
            advance(model.label, steps=0)
            estimator = model.estimator(**model.settings, random_state=settings.seed)
            began = perf_counter()
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)  # the number of epochs is a setting
                warnings.filterwarnings("ignore", "Got `batch_size`")  # a small set is one batch
                # scikit-learn swallows Ctrl-C, and would go on to score a half-trained network.
                warnings.filterwarnings("error", "Training interrupted")
                try:
                    estimator.fit(train, labels)
                except UserWarning as warning:
                    raise warning.__context__ or warning from None
            seconds = perf_counter() - began
            advance()
            yield {
                "table": 3,
                "model": model.name,
                "accuracy": float(estimator.score(test, data.test_labels)),
                "published": model.published,
                "seconds": seconds,
                "settings": model.settings,
                "training_images": len(labels),
                "is_mnist": data.is_mnist,
            }
