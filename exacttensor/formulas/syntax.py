"""Formula text to a Python syntax tree, however long its sums are."""

import ast
import gc
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import isqrt
from unicodedata import normalize

from exacttensor.arithmetic.precision import locked
from exacttensor.errors import FormulaError, LimitError
from exacttensor.formulas.limits import MAX_LENGTH, MAX_NESTING

_TYPESET = str.maketrans(
    dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}", "-")
    | dict.fromkeys("\N{MULTIPLICATION SIGN}\N{MIDDLE DOT}\N{DOT OPERATOR}", "*")
    | dict.fromkeys("\r\N{NO-BREAK SPACE}\N{THIN SPACE}\N{NARROW NO-BREAK SPACE}\N{ZERO WIDTH SPACE}", " ")
    | {"^": "**"}
)
_SUPERSCRIPT = re.compile("⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_COMMENT = re.compile(r"#[^\r\n]*")
_JUXTAPOSED = re.compile(r"[\w)\]]\s+[\w(]|[)\]]\w|\b[\d.]+[^\W\deE]")
_KEYWORD = re.compile(r"\b(?:if|else|for|in|and|or|not)\b")
_STRUCTURE = re.compile(
    r"""
    (?P<operand>\[\w+\]|(?<![\w.])[\d.]+[eE][+-]\d)   # hides an index, and the sign in 1e-3
    |(?P<open>[(\[{])
    |(?P<close>[)\]}])
    |(?P<stop>(?:[,:<>=&|]|\b(?:if|else|for|in|and|or|not)\b)[\s+-]*)   # binds less than a sum
    |(?P<unary>[*/%][\s+-]+)
    |(?P<sign>[+-][\s+-]*)
    """,
    re.VERBOSE,
)
_SHORT_SUM = 100


@dataclass(frozen=True)
class Parsed:
    """A syntax tree, with the text that holds the digits of its decimal literals."""

    tree: ast.expr
    lines: list[bytes]

    @cached_property
    def names(self) -> set[str]:
        """The names that occur."""
        return {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}

    @cached_property
    def lists(self) -> set[str]:
        """The names that are indexed, summed or looped over."""
        listed = (one for node in ast.walk(self.tree) for one in _used_as_lists(node))
        return {node.id for node in listed if isinstance(node, ast.Name)}

    def literal(self, node: ast.Constant) -> str:
        """Return a number as it was typed."""
        return self.lines[node.lineno - 1][node.col_offset : node.end_col_offset].decode()

    def quote(self, node: ast.expr) -> str:
        """Return the start of a node's text, with its line if the formula has several."""
        text = self.lines[node.lineno - 1]
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        return _place(text[node.col_offset : end].decode(), node.lineno, len(self.lines))


def _used_as_lists(node: ast.AST) -> Sequence[ast.expr]:
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("sum", "prod", "len"):
        return node.args
    if isinstance(node, ast.comprehension):
        return [node.iter]
    return [node.value] if isinstance(node, ast.Subscript) else []


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the cyclic garbage collector, which would walk a long formula's nodes again and again."""
    with locked():
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_enabled:
                gc.enable()


def parse(text: str) -> Parsed:
    """Return the tree of a formula in which `^` is a power and line breaks are spaces."""
    if len(text) > MAX_LENGTH:
        raise LimitError(f"a formula has at most {MAX_LENGTH:,} characters, not {len(text):,}")
    source = _SUPERSCRIPT.sub(lambda power: f"^{normalize('NFKC', power[0])} ", _COMMENT.sub("", text))
    source = source.translate(_TYPESET).rstrip()
    if not source:
        raise FormulaError("the formula is empty")
    source = f"({_grouped(source)})"
    lines = source.split("\n")
    try:
        tree = ast.parse(source, mode="eval").body
    except SyntaxError as error:
        line, column = min(error.lineno or 1, len(lines)), (error.offset or 1) - 1
        shown = f" {source[1:-1]}".split("\n")[line - 1][max(column - 30, 0) : column + 30]
        reason = re.split(r"[.;] ", error.msg)[0]
        hint = "; a product needs *" if _JUXTAPOSED.search(_KEYWORD.sub(",", shown)) else ""
        if re.search(r"\blambda\b", shown):
            hint = "; `lambda` cannot be a name, so call it lam or λ"
        raise FormulaError(f"{reason} in {_place(shown, line, len(lines))}{hint}") from None
    except ValueError:
        raise FormulaError("the formula holds a character that is not text") from None
    except (RecursionError, MemoryError):
        raise LimitError("the formula chains too many operations; write it with sum or prod") from None
    return Parsed(tree, [line.encode() for line in lines])


def _place(text: str, line: int, lines: int) -> str:
    text = " ".join(text.replace("**", "^").split())
    shown = text if len(text) <= 80 else text[:77] + "..."
    return f"`{shown}`" + (f" (line {line} of the formula)" if lines > 1 else "")


def _grouped(source: str) -> str:
    """Bracket each long sum into about √n groups, since `ast` recurses once for each sign."""
    insertions: list[tuple[int, str]] = []
    signs: list[list[int]] = [[]]

    def finish(run: list[int]) -> None:
        if len(run) > _SHORT_SUM:
            # The first sign may be unary, so it starts no group.
            for start, end in pairwise(run[1 :: isqrt(len(run))]):
                insertions.extend([(start, "+(0"), (end, ")")])
        run.clear()

    for match in _STRUCTURE.finditer(source):
        kind = match.lastgroup
        if kind == "sign":
            signs[-1].append(match.start())
        elif kind == "stop":
            finish(signs[-1])
        elif kind == "open":
            signs.append([])
            if len(signs) > MAX_NESTING + 1:
                raise LimitError(f"brackets nest at most {MAX_NESTING} deep")
        elif kind == "close":
            finish(signs.pop())
            if not signs:
                before = source[: match.end()]
                where = _place(
                    before.rpartition("\n")[2][-60:], before.count("\n") + 1, source.count("\n") + 1
                )
                raise FormulaError(f"unmatched {match.group()!r} at the end of {where}")
    finish(signs[0])

    pieces, done = [], 0
    for position, insertion in sorted(insertions):  # ")" sorts before "+(0"
        pieces += [source[done:position], insertion]
        done = position
    return "".join(pieces) + source[done:]
