"""Random nested formulas, and their values in balls by Python's own evaluation, with no sympy in between."""

import ast
from functools import reduce

from flint import arb, fmpq

from exacttensor.arithmetic import precision

SMOOTH = ["exp", "log", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "sqrt"]
SWITCHES = ["abs", "sign", "floor", "ceil", "Heaviside", "cbrt"]
NUMBERS = ["0", "1", "2", "3", "(-1)", "(-2)", "(1/2)", "(-3/2)", "pi"]
EXPONENTS = ["2", "3", "4", "(-1)", "(-2)", "(1/2)", "(1/3)", "(3/2)", "(-1/2)", "(2/3)"]


class NoValue(Exception):
    """The text is undefined at the point, or balls cannot decide one of its comparisons."""


def random_formula(rng, depth, variables=("x",), functions=(*SMOOTH, *SWITCHES * 2)):
    """Return a formula. Parts recur, since that is what sympy's rewriting feeds on."""
    parts = []

    def condition(depth):
        if rng.random() < 0.3:
            return f"({condition(depth)} {rng.choice(['and', 'or', 'and not'])} {condition(depth)})"
        relation = rng.choice(["<", "<=", ">", ">=", "<", ">", "==", "!="])
        return f"{rng.choice([part(depth), rng.choice(variables)])} {relation} {part(min(depth, 1))}"

    def part(depth):
        if depth <= 0 or rng.random() < 0.1:
            return rng.choice([rng.choice(NUMBERS), rng.choice(variables), f"(-{rng.choice(variables)})"])
        if parts and rng.random() < 0.15:
            return rng.choice(parts)
        kind, below = rng.randrange(8), depth - 1
        if kind < 2:
            text = f"({part(below)} {rng.choice('+-**/')} {part(below)})"
        elif kind < 4:
            text = f"{rng.choice(functions)}({part(below)})"
        elif kind < 6:
            arguments = [part(rng.choice([0, below, below])) for _ in range(rng.choice([2, 2, 3]))]
            text = f"{rng.choice(['min', 'max'])}({', '.join(arguments)})"
        elif kind < 7:
            text = f"({part(below)}^{rng.choice(EXPONENTS)})"
        else:
            text = f"({part(below)} if {condition(below)} else {part(below)})"
        parts.append(text)
        return text

    return part(depth)


def _checked(value):
    if not (value.is_finite() and abs(value) < 1e30 and value.rad() < 1e-40):
        raise NoValue
    return value


def _sign(value):
    if not (value > 0 or value < 0 or value.is_zero()):
        raise NoValue
    return arb((value > 0) - (value < 0))


def _power(base, exponent):
    if (whole := exponent.unique_fmpz()) is not None:
        return base ** int(whole)
    return base if base.is_zero() and exponent > 0 else (base.log() * exponent).exp()


_NAMES = {
    **{name: getattr(arb, name) for name in (*SMOOTH, "floor", "ceil")},
    "abs": abs,
    "sign": _sign,
    "Heaviside": lambda value: (1 + _sign(value)) / 2,
    "cbrt": lambda value: _sign(value) * _power(abs(value), arb(1) / 3),
    "min": lambda *values: reduce(arb.min, values),
    "max": lambda *values: reduce(arb.max, values),
    "arb": arb,
    "checked": _checked,
    "power": _power,
}


class _InBalls(ast.NodeTransformer):
    def visit(self, node):
        def call(name, *arguments):
            return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])

        self.generic_visit(node)
        if isinstance(node, ast.Constant):
            return call("arb", node)
        if isinstance(node, ast.Compare):
            difference = ast.BinOp(node.left, ast.Sub(), node.comparators[0])
            return ast.Compare(call("sign", difference), node.ops, [ast.Constant(0)])
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
            node = call("power", node.left, node.right)
        return call("checked", node) if isinstance(node, ast.BinOp | ast.Call) else node


def direct_value(text, **point):
    """Return a ball around the text's value at a point of fractions, or None where it has none."""
    tree = ast.fix_missing_locations(_InBalls().visit(ast.parse(text.replace("^", "**"), mode="eval")))
    with precision(300):
        names = {name: arb(fmpq(value.numerator, value.denominator)) for name, value in point.items()}
        try:
            return eval(compile(tree, "formula", "eval"), _NAMES | names | {"pi": arb.pi()})
        except NoValue:
            return None
