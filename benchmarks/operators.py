"""Reading a problem and compressing its operator.

Each time covers the formula reader and the compression on a linear tree. The force field has 10,000 random cubic
and quartic terms in 21 variables, written out term by term.
"""

import random
from collections.abc import Iterator

import exacttensor as et
from benchmarks.harness import ROOT, Row, at_most, duration, interleaved


def force_field(dimension: int, count: int) -> str:
    """Return a formula with `count` different terms."""
    generator, terms = random.Random(0), set()
    while len(terms) < count:
        terms.add(tuple(sorted(generator.choices(range(dimension), k=generator.choice([3, 4, 4])))))
    return "\n".join(
        f"{generator.uniform(-1, 1):+.6f}*" + "*".join(f"x[{j}]" for j in term) for term in sorted(terms)
    )


def rows() -> Iterator[Row]:
    def example(name: str, **keys: int) -> object:
        return et.Problem.from_file(ROOT / "examples" / f"{name}.toml", **keys).operator()

    formula = force_field(21, 10_000)
    short, long, pairs, field = interleaved(
        lambda: example("chain-32", dimension=1_000),
        lambda: example("chain-32", dimension=10_000),
        lambda: example("coupled-oscillator-64"),
        lambda: et.Problem(21, "line", potential=formula).operator(),
        rounds=3,
    )
    yield at_most(
        "chain, d = 10,000 against d = 1,000", long / short, 12, "×", duration(long), duration(short)
    )
    yield Row("coupled-oscillator-64, 2,080 terms", duration(pairs))
    yield Row("force field of 10,000 terms", duration(field))
