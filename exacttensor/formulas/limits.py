"""How large a formula may be. Past a limit it is refused before the work is done."""

MAX_LENGTH = 20_000_000
"""Characters in one formula."""

MAX_NESTING = 100
"""Brackets open at once."""

MAX_COMPOSITION = 10
"""Functions and roots inside one another, which can take sympy time exponential in their number."""

MAX_EXPONENT = 1_000
"""Power of a variable, or of anything that is not a rational number."""

MAX_DIGITS = 100_000
"""Decimal digits in the numerator or denominator of a number."""

MAX_ROOT_DIGITS = 500
"""Digits of a number under a root, floor or ceiling, which sympy tries to factorise or evaluate."""

MAX_FACTORS = 100
"""Different functions of one variable in one product."""

MAX_FUNCTIONS = 10_000
MAX_FUNCTIONS_PER_VARIABLE = 100
"""Different functions and irrational numbers in one formula, each of which sympy has to build."""

MAX_STEPS = 5_000_000
"""Loop passes, products of two terms and 64-bit words of long numbers, in expanding one formula."""
