"""States that minimise the loss as the working matrices define it, and their loss in working precision."""

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array, Floating, Scalar
from exacttensor.arithmetic.digits.flint import FastDigits
from exacttensor.arithmetic.interface import once_each
from exacttensor.arithmetic.pencils import definite_eigh
from exacttensor.bases.basis import Basis
from exacttensor.eigen.cp_descent import descend
from exacttensor.eigen.cp_quotient import Copies, CPQuotient, cp_operator
from exacttensor.errors import DivergenceError, SingularError
from exacttensor.experiments.assemblies import Assembled
from exacttensor.experiments.hu_jin import LEARNING_RATE
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.discrete import discretise
from exacttensor.operators.local import IDENTITY, LocalOperator
from exacttensor.operators.problem.problem import Problem
from exacttensor.operators.tree_contraction import Contraction
from exacttensor.optimize import LBFGS, Adam
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.tree import DimensionTree

COUPLED_STEPS = 100
_FLOAT_VECTOR_DIGITS = 12


def ground_vector(matrix: Array, gram: Array, digits: int) -> Array:
    """Return the lowest eigenvector of a pencil, with unit norm and about `digits` digits.

    LAPACK gives the start, and each step of Rayleigh quotient iteration then triples the digits.
    """
    try:
        vector = definite_eigh(FLOAT64.array(matrix), FLOAT64.array(gram), FLOAT64)[1][:, 0]
    except SingularError:
        raise DivergenceError(
            "the Gram matrix is not positive definite, so the loss has no minimum"
        ) from None
    work = FLOAT64 if digits <= _FLOAT_VECTOR_DIGITS else FastDigits(2 * digits)
    matrix, gram, vector = map(work.array, (matrix, gram, vector))
    with work.context():
        reached = _FLOAT_VECTOR_DIGITS // 2
        while reached < max(digits, _FLOAT_VECTOR_DIGITS):
            image = work.matmul(gram, vector)
            shift = work.settle(vector @ work.matmul(matrix, vector))
            try:
                vector = work.solve(work.settle(matrix - gram * shift), image)
            except SingularError:  # the shift is an eigenvalue to working precision
                break
            vector = work.split(vector)[0]
            vector = work.settle(vector / work.sqrt(work.settle(vector @ work.matmul(gram, vector))))
            reached *= 3
    return vector


def product_state(problem: Problem, bases: tuple[Basis, ...], assembled: Assembled) -> CPFunction:
    """Return the product of each variable's lowest state in the working matrices.

    If the problem is separable, this is where a perfect optimiser would end.
    """
    arithmetic = assembled.arithmetic

    def factor(local: LocalOperator, basis: Basis) -> Array:
        digits = (arithmetic.digits or 15) // 2 + 4  # the loss errs by the square of the vector's error
        vector = arithmetic.array(ground_vector(assembled(local, basis), assembled(IDENTITY, basis), digits))
        # Optimisers leave the norm anywhere. Were it 1, long products would round far less than in practice.
        with arithmetic.context():
            return vector[:, None] / vector[np.argmax(abs(FLOAT64.array(vector)))]

    keys = [(problem.one_dimensional(j), basis) for j, basis in enumerate(bases)]
    factors = {key: factor(*key) for key in set(keys)}
    return CPFunction(CPTensor([factors[key] for key in keys], arithmetic), bases)


def minimiser(
    problem: Problem, bases: tuple[Basis, ...], assembled: Assembled, rank: int, steps: int | None, seed: int
) -> tuple[CPFunction, tuple[Scalar, ...]]:
    """Return a state and the losses on the way to it.

    With `steps`, that is the paper's recipe: Adam on raw coefficients, from the first basis function. Without,
    it is `product_state`, which L-BFGS improves if the problem is coupled. Terms start equal if the problem is
    separable, as in the paper, and a little apart otherwise.
    """
    arithmetic = assembled.arithmetic
    if steps is None:
        factors = list(product_state(problem, bases, assembled).tensor.arrays)
    else:
        firsts = {
            basis: np.eye(basis.size, 1) / basis.gram().rounded(FLOAT64)[0, 0] ** 0.5 for basis in set(bases)
        }
        factors = [firsts[basis] for basis in bases]
    factors = once_each(lambda factor: np.repeat(factor, rank, axis=1), factors)
    if not problem.is_separable:
        generator = np.random.default_rng(seed)
        factors = [_disturbed(FLOAT64.array(factor), problem.dimension, generator) for factor in factors]
    start = CPFunction(CPTensor(factors, arithmetic), bases)
    if steps is None and problem.is_separable:
        return start, ()
    operator = cp_operator(problem, bases, arithmetic, assembled)
    optimiser = LBFGS() if steps is None else Adam(LEARNING_RATE)
    found = descend(operator, start, optimiser, steps or COUPLED_STEPS, Copies.of(problem, start))
    return found.function, found.history


def _disturbed(factor: Array, dimension: int, generator: np.random.Generator) -> Array:
    decay = 0.5 ** np.arange(len(factor))[:, None]
    noise = generator.standard_normal(factor.shape) * decay
    return factor + noise * abs(factor).max() / (10 * dimension**0.5)


def working_loss(problem: Problem, state: CPFunction | TreeFunction, assembled: Assembled) -> Scalar:
    """Return the raw Rayleigh quotient, with every operation in the arithmetic of the matrices.

    A separable CP state is contracted one variable after another, as running products and sums are in most
    codes. A balanced tree, which the solvers use, would hide how that error grows with the dimension.
    """
    arithmetic: Floating = assembled.arithmetic
    if isinstance(state, TreeFunction):
        operator = discretise(problem.operator(state.tree), state.bases, arithmetic, assembled)
        with arithmetic.context():
            norm, energy = Contraction(operator).upward(state.astype(arithmetic).tensor.arrays)[0][-1].flat
            return arithmetic.settle(energy / norm)
    shape = DimensionTree.linear if problem.is_separable else DimensionTree.balanced
    operator = discretise(problem.operator(shape(problem.dimension)), state.bases, arithmetic, assembled)
    copies = Copies(Copies.of(problem, state).variables, tuple(range(state.rank)))
    quotient = CPQuotient(operator, state.rank, copies)
    return quotient.value(quotient.parameters(state.tensor))
