"""A second checker, on `Fraction` alone, that shares no code with the package.

It takes H = −Σ kⱼ·∂ⱼ² + V with a polynomial V, where each variable lies on an interval with Dirichlet ends or on
the line. A function is a polynomial in all the variables, times exp(−x²/2) for each variable x on the line. A
polynomial is a dict from tuples of exponents to coefficients.
"""

from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from math import factorial, isqrt, prod

LINE = None
PI_BELOW = Fraction(3141592653589793, 10**15)


# Polynomials in one variable, as lists of coefficients.


def combine(a, first, b, second):
    size = max(len(first), len(second))
    first, second = (list(p) + [0] * (size - len(p)) for p in (first, second))
    return [a * u + b * v for u, v in zip(first, second, strict=True)]


def basis_polynomials(domain, size):
    """Return Hₙ/√(2ⁿ·n!) to 25 digits on the line, and Legendre's Lₙ₊₂ − Lₙ on an interval."""
    if domain is LINE:
        found = [[Fraction(1)], [Fraction(0), Fraction(2)]]
        for n in range(1, size):
            found.append(combine(2, [0, *found[n]], -2 * n, found[n - 1]))
        return [[c * root_below(Fraction(1, 2**n * factorial(n))) for c in found[n]] for n in range(size)]
    start, end = domain
    slope, offset = Fraction(2) / (end - start), Fraction(start + end) / (start - end)
    found = [[Fraction(1)], [offset, slope]]
    for n in range(1, size + 1):
        times_t = combine(offset, found[n], slope, [0, *found[n]])
        found.append(combine(Fraction(2 * n + 1, n + 1), times_t, Fraction(-n, n + 1), found[n - 1]))
    return [combine(1, found[n + 2], -1, found[n]) for n in range(size)]


def moment(domain, power):
    """Return ∫ xᵖ over an interval, or ∫ xᵖ·exp(−x²) / √π over the line."""
    if domain is LINE:
        return Fraction(0) if power % 2 else Fraction(prod(range(1, power, 2)), 2 ** (power // 2))
    return (Fraction(domain[1]) ** (power + 1) - Fraction(domain[0]) ** (power + 1)) / (power + 1)


def second_derivative(domain, power):
    """Return {exponent: coefficient} for the second derivative of xᵖ, or of xᵖ·exp(−x²/2)."""
    image = {power - 2: power * (power - 1)} if power > 1 else {}
    return image | ({power: -2 * power - 1, power + 2: 1} if domain is LINE else {})


# Polynomials in several variables.


def along(polynomial, axis, image):
    """Apply the linear map that takes xᵖ to image(p) in one variable."""
    result, known = defaultdict(Fraction), {}
    for powers, value in polynomial.items():
        if powers[axis] not in known:
            known[powers[axis]] = [(power, weight) for power, weight in image(powers[axis]).items() if weight]
        for power, weight in known[powers[axis]]:
            result[*powers[:axis], power, *powers[axis + 1 :]] += value * weight
    return result


def contract(children, variables, cores):
    """Return {indices: coefficient} for each output of a tree, whose nodes are listed children first.

    A core is nested lists, with an axis for each child, or for its variable, and a last one for its own rank.
    """
    below = []
    for kids, variable, core in zip(children, variables, cores, strict=True):
        if variable is not None:
            columns = zip(*core, strict=True)
            below.append(
                [{((variable, i),): Fraction(v) for i, v in enumerate(column)} for column in columns]
            )
            continue
        functions = defaultdict(lambda: defaultdict(Fraction))
        for choice in product(*(range(len(below[kid])) for kid in kids)):
            row = core
            for index in choice:
                row = row[index]
            for parts in product(
                *(below[kid][index].items() for kid, index in zip(kids, choice, strict=True))
            ):
                key, value = sum((key for key, _ in parts), ()), prod(value for _, value in parts)
                for rank, weight in enumerate(row):
                    functions[rank][key] += value * Fraction(weight)
        below.append([functions[rank] for rank in sorted(functions)])
    return [{tuple(i for _, i in sorted(key)): value for key, value in f.items()} for f in below[-1]]


@dataclass(frozen=True)
class Operator:
    domains: list
    kinetics: list
    potential: dict

    def function(self, coefficients):
        """Return the function with given coefficients in the products of `basis_polynomials`."""
        for axis, domain in enumerate(self.domains):
            basis = basis_polynomials(domain, 1 + max(index[axis] for index in coefficients))
            coefficients = along(coefficients, axis, lambda i, basis=basis: dict(enumerate(basis[i])))
        return coefficients

    def apply(self, function):
        result = defaultdict(Fraction)
        for axis, (domain, kinetic) in enumerate(zip(self.domains, self.kinetics, strict=True)):
            for powers, value in along(function, axis, lambda p, d=domain: second_derivative(d, p)).items():
                result[powers] -= kinetic * value
        for (powers, value), (more, weight) in product(function.items(), self.potential.items()):
            result[tuple(map(sum, zip(powers, more, strict=True)))] += value * weight
        return result

    def inner(self, left, right):
        for axis, domain in enumerate(self.domains):
            needed = {powers[axis] for powers in left}
            right = along(right, axis, lambda p, d=domain, qs=needed: {q: moment(d, p + q) for q in qs})
        return sum(value * right.get(powers, 0) for powers, value in left.items())

    def levels_below(self, functions, bound):
        """Return a number of levels that are proved to lie below a bound, by Sylvester's law and min-max."""
        images = [self.apply(u) for u in functions]
        rows = [
            [
                self.inner(u, image) - bound * self.inner(u, v)
                for v, image in zip(functions, images, strict=True)
            ]
            for u in functions
        ]
        negative = 0
        while rows and rows[0][0] != 0:
            (pivot, *first), *rest = rows
            negative += pivot < 0
            rows = [[v - row[0] * w / pivot for v, w in zip(row[1:], first, strict=True)] for row in rest]
        return negative

    def temple(self, function, gap):
        """Return Temple's lower bound for level 0, if level 1 is at least `gap`."""
        image, norm = self.apply(function), self.inner(function, function)
        mean, square = self.inner(function, image) / norm, self.inner(image, image) / norm
        assert mean < gap, "Temple's inequality needs a gap above the quotient"
        return mean - (square - mean**2) / (gap - mean)

    def second_level(self):
        """Return a lower bound for level 1, from free boxes and oscillators below H.

        A term in the line's variables must be an even monomial that is not negative, or be c·x·y or c·x·m with m
        bounded; then |x·y| ≤ (x² + y²)/2 and |x| ≤ (x² + 1)/2.
        """
        constant, springs = Fraction(0), defaultdict(Fraction)
        for powers, value in self.potential.items():
            low, high = value, value
            for domain, power in zip(self.domains, powers, strict=True):
                if domain is not LINE:
                    points = [*domain, 0] if domain[0] < 0 < domain[1] else domain
                    values = [end * Fraction(x) ** power for end in (low, high) for x in points]
                    low, high = min(values), max(values)
            free = [j for j, domain in enumerate(self.domains) if domain is LINE for _ in range(powers[j])]
            if not free:
                constant += low
            elif len(free) == 2 and free[0] == free[1]:
                springs[free[0]] += low
            elif len(free) <= 2:
                constant -= max(-low, high) / 2 * (2 - len(free))
                for j in free:
                    springs[j] -= max(-low, high) / 2
            else:
                assert low >= 0 and all(free.count(j) % 2 == 0 for j in free), "a term has no simple bound"
        grounds = [
            root_below(kinetic * springs[j])
            if domain is LINE
            else kinetic * (PI_BELOW / (domain[1] - domain[0])) ** 2
            for j, (domain, kinetic) in enumerate(zip(self.domains, self.kinetics, strict=True))
        ]
        steps = [(2 if domain is LINE else 3) * e for domain, e in zip(self.domains, grounds, strict=True)]
        return constant + sum(grounds) + min(steps)


def root_below(number):
    assert number > 0, "a spring is not positive"
    scale = 2 ** (84 + number.denominator.bit_length() // 2)
    return Fraction(isqrt(int(number * scale**2)), scale)
