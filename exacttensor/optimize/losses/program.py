"""The forward and reverse passes over a plan, for either format of function."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

from exacttensor.arithmetic import Array, Scalar
from exacttensor.optimize.losses.plan import LossPlan, PlannedForm, PlannedProduct
from exacttensor.optimize.losses.unknowns import Atom, Function


class Multiplier(Protocol):
    def forward(self, left: list[Array], right: list[Array]) -> list[Array]:
        """Return the arrays of the product."""

    def backward(self, adjoints: list[Array]) -> Sequence[list[Array]]:
        """Return the adjoints of both halves of the last product."""


class Pairing(Protocol):
    def forward(self, bra: list[Array], ket: list[Array]) -> tuple[list[Scalar], int]:
        """Return the mantissa of each of the root's channels, and their exponent."""

    def backward(self, seeds: Sequence[Scalar]) -> Sequence[list[Array] | None]:
        """Return the derivatives of Σ seeds · mantissas by the bra and by the ket; None adds nothing."""


class Program(ABC):
    """A function is a list of arrays, and the parameters are those of the unknowns. Use it within the context."""

    work = 0
    """The size of an evaluation, as far as compiled kernels would speed it up."""

    def __init__(self, plan: LossPlan, forms: Sequence[PlannedForm]) -> None:
        """`forms` stand for those of the plan, one for one."""
        self.plan, self.forms, self.arithmetic = plan, forms, plan.arithmetic
        self.needed = {side for form in forms for side in form[:2]}
        for product in reversed(plan.products.values()):
            self.needed.update(product.halves if product in self.needed else ())
        exponents = [function.tensor.exponent for function in plan.functions]
        self._exponents = [
            sum(exponents[atom.number] for atom in form.bra.monomial + form.ket.monomial)
            for form in plan.forms
        ]
        self._values: dict[PlannedProduct, list[Array]] = {}
        self._multipliers: dict[PlannedProduct, Multiplier] = {}
        for product in filter(self.needed.__contains__, plan.products.values()):
            if product.halves:
                self._multipliers[product] = multiplier = self.multiplier(product)
                if not product.varies:
                    self._values[product] = multiplier.forward(*map(self._values.__getitem__, product.halves))
            else:
                self._values[product] = self.operand(product)
        self._pairings = list(map(self.pairing, forms))
        self._sums: dict[int, tuple[list[Scalar], int]] = {}
        self.lengths = [len(self.arrays(function)) for function in plan.functions[: plan.unknowns]]

    @abstractmethod
    def arrays(self, function: Function) -> list[Array]:
        """Return the parameters of a function like one of the unknowns."""

    @abstractmethod
    def per_variable(self, arrays: Sequence[Array]) -> list[Array]:
        """Return one function's parameters in the shapes of its factors or cores."""

    @abstractmethod
    def function(self, like: Function, arrays: Sequence[Array]) -> Function:
        """Invert `arrays`."""

    @abstractmethod
    def operand(self, product: PlannedProduct) -> list[Array]:
        """Return the arrays of the constant 1, or of one function. An unknown's parameters come first in them."""

    @abstractmethod
    def multiplier(self, product: PlannedProduct) -> Multiplier: ...

    @abstractmethod
    def pairing(self, form: PlannedForm) -> Pairing: ...

    def _paired(self, place: int) -> tuple[list[Scalar], int]:
        bra, ket, *_ = self.forms[place]
        mantissas, exponent = self._pairings[place].forward(self._values[bra], self._values[ket])
        return mantissas, exponent + self._exponents[place]

    def forward(self, parameters: Sequence[list[Array]]) -> list[tuple[Scalar, int]]:
        """Return the mantissa and the exponent of each integral, given the parameters of each unknown."""
        for number, arrays in enumerate(parameters):
            if product := self.plan.products.get((Atom(number),)):
                self._values[product][: len(arrays)] = arrays
        for product, multiplier in self._multipliers.items():
            if product.varies:
                self._values[product] = multiplier.forward(*map(self._values.__getitem__, product.halves))
        for place, form in enumerate(self.forms):
            if form.bra.varies or form.ket.varies or place not in self._sums:
                self._sums[place] = self._paired(place)
        return [(self._sums[form][0][channel], self._sums[form][1]) for form, channel in self.plan.reads]

    def backward(self, seeds: Sequence[Scalar]) -> list[list[Array] | None]:
        """Return the derivative of Σ seeds · (the last mantissas) by each unknown; None if it is absent."""
        zero = self.arithmetic.scalar(0)
        by_form = [[zero] * len(mantissas) for mantissas, _ in self._sums.values()]
        for seed, (place, channel) in zip(seeds, self.plan.reads, strict=True):
            by_form[place][channel] = by_form[place][channel] + seed
        adjoints: dict[PlannedProduct, list[Array]] = {}

        def add(products: Sequence[PlannedProduct], parts: Sequence[list[Array] | None]) -> None:
            for product, arrays in zip(products, parts, strict=True):
                if product.varies and arrays is not None:
                    if product not in adjoints:
                        adjoints[product] = arrays
                        continue
                    for total, array in zip(adjoints[product], arrays, strict=True):
                        total += array

        for form, pairing, own in zip(self.forms, self._pairings, by_form, strict=True):
            if form.bra.varies or form.ket.varies:
                add(form[:2], pairing.backward(own))
        for product, multiplier in reversed(self._multipliers.items()):
            if product.varies:
                add(product.halves, multiplier.backward(adjoints[product]))
        found = [self.plan.products.get((Atom(number),)) for number in range(len(self.lengths))]
        return [
            adjoints[product][:length] if product else None
            for product, length in zip(found, self.lengths, strict=True)
        ]
