"""The named errors and warnings. Each message is one line that names the cause."""


class ExactTensorError(Exception):
    """Base of every error that this package raises on purpose."""


class InputError(ExactTensorError, ValueError):
    """An argument, file or setting cannot be used."""


class FormulaError(InputError):
    """A formula cannot be read, or is no finite sum of products."""


class InseparableError(FormulaError):
    """A formula is no finite sum of products of one-variable factors."""


class ProblemError(InputError):
    """A problem or problem file is incomplete or inconsistent."""


class UnboundedError(ProblemError):
    """The operator is unbounded below, so it has no ground state."""


class MismatchError(InputError):
    """Shapes, trees, bases or arithmetics that must agree do not."""


class NonFiniteError(InputError):
    """A value is NaN or infinite."""


class FunctionError(InputError):
    """A user's function raised an exception, or returned something that is no real number."""


class LimitError(InputError):
    """A size, exponent, nesting depth or digit count is past a stated limit."""


class FileFormatError(InputError):
    """A file is truncated, damaged, foreign, or of an unknown version."""


class NotExactError(InputError):
    """A result is irrational, so rational arithmetic cannot hold it."""


class RangeError(ExactTensorError, OverflowError):
    """A value does not fit in a float64; its mantissa-and-exponent form does."""


class SingularError(ExactTensorError, ArithmeticError):
    """A matrix is singular, or cannot be proved regular at this precision."""


class DivergenceError(ExactTensorError, ArithmeticError):
    """An iteration left the finite numbers or failed to converge."""


class WorkerError(ExactTensorError, RuntimeError):
    """The processes or the cluster that ran the work are lost."""


class ExtrapolationWarning(UserWarning):
    """A result rests on a model's values far from its data."""


class OutlierWarning(UserWarning):
    """A fit met rows far off the others, and kept them or set them aside."""


class ToleranceWarning(UserWarning):
    """A requested tolerance was not met."""
