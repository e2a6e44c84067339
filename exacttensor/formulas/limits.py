"""How large a formula may be. Past a limit it is refused before the work is done."""

MAX_LENGTH = 20_000_000
"""Characters in one formula."""

MAX_NESTING = 100
"""Brackets open at once."""

MAX_EXPONENT = 1_000
"""Power of a variable, or of anything that is not a rational number."""

MAX_DIGITS = 100_000
"""Decimal digits in the numerator or denominator of a number."""

MAX_ROOT_DIGITS = 500
"""Digits of a number under a root, floor or ceiling, which sympy tries to factorise or evaluate."""

MAX_FACTORS = 100
"""Different functions of one variable in one product."""

MAX_STEPS = 5_000_000
"""Loop passes plus products of two terms, in expanding one formula."""
