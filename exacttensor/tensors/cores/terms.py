"""Products over the variables of CP factors, in which each term carries its own exponent."""

from collections.abc import Iterable, Sequence

import numpy as np

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.arithmetic.wide_range import WideArray, has_range, shifted


def long_product(factors: Iterable[Array], arithmetic: Arithmetic) -> Scaled:
    """Return the entrywise product of any number of arrays, each entry with its own exponent."""
    mantissa, exponent = arithmetic.scalar(1), np.int64(0)
    with arithmetic.context():
        for factor in factors:
            if isinstance(factor, WideArray):
                factor, shift = factor.parts()
                exponent = exponent + shift
            mantissa = mantissa * factor
            if has_range(arithmetic):
                mantissa, shift = (
                    WideArray.of(mantissa).parts() if arithmetic.is_complex else np.frexp(mantissa)
                )
                exponent = exponent + shift
    return Scaled(mantissa, exponent, arithmetic)


def levelled(factors: Sequence[Array]) -> tuple[list[Array], int]:
    """Return plain factors for any, `WideArray`s too, and the power of two that brings the top term near 1.

    Each other term's lag is spread over the variables, so that it underflows only if it is negligible.
    """
    values, shifts = zip(*(WideArray.of(factor).split(0) for factor in factors), strict=True)
    exponents, alive = np.sum(shifts, axis=0)[0], np.all([one.any(axis=0) for one in values], axis=0)
    top = int(exponents[alive].max()) if alive.any() else 0
    lags = (exponents - top) * alive
    return [shifted(one, (lags + k) // len(values)) for k, one in enumerate(values)], top


def khatri_rao(factors: Sequence[Array], rank: int, arithmetic: Arithmetic) -> tuple[Array, Array]:
    """Return the column-wise Kronecker product of any number of factors, and one exponent for each term."""
    terms, exponents = arithmetic.ones((1, rank)), np.zeros(rank, np.int64)
    with arithmetic.context():
        for factor in factors:
            terms, shift = arithmetic.split((terms[:, None] * factor).reshape(-1, rank), 0)
            exponents += shift
    return terms, exponents
