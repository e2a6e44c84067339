"""Flags that take any number of values, as in `--size 8 10 12`, which typer reads only as repeated flags."""

import re
from collections.abc import Sequence

_NUMBERS = r"[\d,]+"
_ANY = r"(?!--|-h$|.*\.toml$).+"

_PROBLEM = dict.fromkeys(("--domain", "--boundary", "--kinetic"), _ANY)

LISTS = {
    "solve": _PROBLEM | {"--size": _NUMBERS},
    "solve-linear": _PROBLEM,
    "integrate": {"--domain": _ANY},
    "evolve": _PROBLEM | dict.fromkeys(("--times", "--momentum"), _ANY),
    "study": dict.fromkeys(("--sizes", "--digits", "--assembly", "--dimensions"), _ANY),
    "integrals": {"--breakpoints": r"(?!(gram|stiffness|moment|matrix|products|functions)$)" + _ANY},
}
"""For each command and flag, what a further value looks like."""


def spread(arguments: Sequence[str]) -> list[str]:
    """Return the command line with each list flag repeated before every value after its first."""
    patterns = LISTS.get(arguments[0], {}) if arguments else {}
    result: list[str] = []
    flag = None
    for argument in arguments:
        if flag and result[-1] != flag:
            if re.fullmatch(patterns[flag], argument):
                result.append(flag)
            else:
                flag = None
        result.append(argument)
        flag = argument if argument in patterns else flag
    return result
