"""The table of the models that an adaptive fit went through."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

from exacttensor.storage.archive import Record
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.tree_tensor import TreeTensor


@dataclass(frozen=True)
class Step:
    """One fitted model. `action` says what led to it: "start", "ranks", "tree" or "more rows"."""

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
    ) -> "Step":
        tree, ranks = (
            ("cp", (model.rank,)) if isinstance(model, CPTensor) else (repr(model.tree), model.ranks)
        )
        return cls(action, seconds, tree, ranks, model.shape, model.storage, training, held_out, model)


@dataclass(frozen=True)
class History:
    """The steps in order, the index of the one chosen, and what `training` and `held_out` measure."""

    steps: tuple[Step, ...]
    selected: int
    measure: str = "risk"

    def __len__(self) -> int:
        return len(self.steps)

    def __iter__(self) -> Iterator[Step]:
        return iter(self.steps)

    def __getitem__(self, index: int) -> Step:
        return self.steps[index]

    def table(self) -> list[Sequence[str]]:
        """Return the header and a row of text for each step; a star marks the chosen one."""
        header = ("step", "action", "ranks", "sizes", "storage", f"training {self.measure}", "held out")
        return [header] + [
            (
                f"{index + 1}{'*' if index == self.selected else ''}",
                step.action,
                _listed(step.ranks),
                _listed(step.sizes),
                str(step.storage),
                f"{step.training:.4g}",
                f"{step.held_out:.4g}",
            )
            for index, step in enumerate(self.steps)
        ]

    def __repr__(self) -> str:
        rows = self.table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def to_record(self) -> Record:
        steps = [{name: value for name, value in vars(step).items() if name != "tensor"} for step in self]
        return {"steps": steps, "selected": self.selected, "measure": self.measure}

    @classmethod
    def from_record(cls, record: Record) -> "History":
        steps: list[dict[str, Any]] = [
            {**step, "ranks": tuple(step["ranks"]), "sizes": tuple(step["sizes"])} for step in record["steps"]
        ]
        return cls(tuple(Step(**step) for step in steps), record["selected"], record["measure"])


def _listed(numbers: Sequence[int]) -> str:
    return ",".join(map(str, numbers)) if len(numbers) <= 24 else f"up to {max(numbers)}"
