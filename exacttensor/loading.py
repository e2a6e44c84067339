"""Opening any file that `save` wrote."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from exacttensor.errors import FileFormatError
from exacttensor.storage import archive
from exacttensor.storage.atomic import PathLike

_KINDS = {
    "operator": "operators.operator:Operator",
    "tree-tensor": "tensors.tree_tensor:TreeTensor",
    "tree-function": "functions.tree:TreeFunction",
    "network-function": "functions.network:NetworkFunction",
    "eigen-result": "eigen.result:EigenResult",
    "motion": "evolution.motion:Motion",
    "linear-solution": "linear.solution:LinearSolution",
    "certificate": "certify.certificate:Certificate",
    "tree-density": "learn.estimators:TreeDensity",
    "tree-regressor": "learn.estimators:TreeRegressor",
    "karhunen-loeve": "learn.estimators:KarhunenLoeve",
    "descent": "optimize.descent:Descent",
    "cp-tensor": "tensors.cp:CPTensor",
    "cp-function": "functions.cp:CPFunction",
    "low-rank-classifier": "learn.estimators:LowRankClassifier",
}


def load(path: PathLike) -> Any:
    """Return the tensor, function, result or model saved at `path`. Nothing in the file is evaluated."""
    return load_as(path, {})


def load_as(path: PathLike, classes: Mapping[str, str]) -> Any:
    """Return what `load` does, but for some kinds as another "module:class"."""
    kind, record = archive.read(path)
    with archive.reading(path):
        if kind not in _KINDS:
            raise FileFormatError(f"holds an unknown kind of object, {kind!r}")
        module, name = classes.get(kind, _KINDS[kind]).split(":")
        return getattr(import_module(f"exacttensor.{module}"), name).from_record(record)
