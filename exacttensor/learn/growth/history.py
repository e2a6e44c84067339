"""The table of the models that an adaptive fit went through."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from exacttensor.checks import whole
from exacttensor.storage.archive import Record
from exacttensor.tabulation import Printable, Table
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.tree_tensor import TreeTensor


@dataclass(frozen=True)
class FitStep:
    """One fitted model. `action` says what led to it, such as "ranks", "tree" or "more rows"."""

    action: str
    seconds: float
    tree: str
    ranks: tuple[int, ...]
    sizes: tuple[int, ...]
    storage: int
    training: float
    held_out: float
    tensor: TreeTensor | CPTensor | None = field(default=None, repr=False, compare=False)
    """The model in the coordinates of the loss; it is not saved."""

    @classmethod
    def of(
        cls, action: str, seconds: float, model: TreeTensor | CPTensor, training: float, held_out: float
    ) -> "FitStep":
        tree, ranks = (
            ("cp", (model.rank,)) if isinstance(model, CPTensor) else (repr(model.tree), model.ranks)
        )
        return cls(action, seconds, tree, ranks, model.shape, model.storage, training, held_out, model)


@dataclass(frozen=True, repr=False)
class History(Printable):
    """The steps in order, the index of the one chosen, and what `training` and `held_out` measure."""

    steps: tuple[FitStep, ...]
    selected: int
    measure: str = "risk"

    def __len__(self) -> int:
        return len(self.steps)

    def __iter__(self) -> Iterator[FitStep]:
        return iter(self.steps)

    def __getitem__(self, index: int) -> FitStep:
        return self.steps[index]

    def relative(self, size: float) -> "History":
        """Return the history of a squared loss as root mean square errors over `size`, without its models."""
        steps = (
            replace(step, training=step.training**0.5 / size, held_out=step.held_out**0.5 / size, tensor=None)
            for step in self
        )
        return History(tuple(steps), self.selected, "error")

    def table(self) -> Table:
        """Return a row for each step, with the ranks in post-order; a star marks the chosen one."""
        header = ("step", "action", "ranks", "sizes", "storage", f"training {self.measure}", "held out")
        rows = [
            (
                f"{index + 1}{'*' if index == self.selected else ''}",
                step.action,
                _listed(step.ranks),
                _listed(step.sizes),
                step.storage,
                f"{step.training:.4g}",
                f"{step.held_out:.4g}",
            )
            for index, step in enumerate(self.steps)
        ]
        return Table(header, rows)

    def _parts(self) -> Sequence[Table | str]:
        return [self.table()]

    def to_record(self) -> Record:
        steps = [{name: value for name, value in vars(step).items() if name != "tensor"} for step in self]
        return {"steps": steps, "selected": self.selected, "measure": self.measure}

    @classmethod
    def from_record(cls, record: Record) -> "History":
        steps: list[dict[str, Any]] = [
            step
            | {name: tuple(step[name]) for name in ("ranks", "sizes")}
            | {name: float(step[name]) for name in ("seconds", "training", "held_out")}
            for step in record["steps"]
        ]
        selected = whole(record["selected"], "the selected step", 0, len(steps) - 1)
        return cls(tuple(FitStep(**step) for step in steps), selected, record["measure"])


def _listed(numbers: Sequence[int]) -> str:
    return ",".join(map(str, numbers)) if len(numbers) <= 24 else f"up to {max(numbers)}"
