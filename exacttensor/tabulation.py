"""Tables and paragraphs as text, HTML, LaTeX and CSV. No cell is ever cut or wrapped, so no digit is lost."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape

_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?(e[+-]?\d+)?")
_GREEK = """alpha beta gamma delta varepsilon eta theta kappa lambda mu nu pi rho sigma tau varphi chi psi omega
Gamma Delta Theta Lambda Pi Sigma Phi Psi Omega"""
_LATEX = {
    **{mark: rf"\{mark}" for mark in "#$%&_{}"},
    **{mark: f"${mark}$" for mark in "<>|"},
    **{mark: f"{{{mark}}}" for mark in "[*"},  # at the start of a row, either would be read as part of \\
    **{"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "\n": " ", "−": "$-$", "‖": r"$\|$"},
    **{"≤": r"$\le$", "≥": r"$\ge$", "≈": r"$\approx$", "∞": r"$\infty$", "∂": r"$\partial$"},
    **{"⟨": r"$\langle$", "⟩": r"$\rangle$", "∫": r"$\int$", "√": r"$\surd$", "′": "$'$"},
    **{
        letter: rf"$\{name}$"
        for letter, name in zip("αβγδεηθκλμνπρστφχψωΓΔΘΛΠΣΦΨΩ", _GREEK.split(), strict=True)
    },
}


def some(texts: Sequence[str], most: int = 20) -> str:
    """Return the first few texts, with commas between them, and the number of the others."""
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


@dataclass(frozen=True, repr=False)
class Table:
    """Rows of cells under an optional header and title. A cell shows as its `str`, and None as a dash."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    title: str = ""

    def _cells(self) -> list[list[str]]:
        return [["-" if cell is None else str(cell) for cell in row] for row in self.rows]

    def __repr__(self) -> str:
        lines = [list(self.header), *self._cells()] if self.header else self._cells()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        if self.header:
            lines.insert(1, ["-" * width for width in widths])
        body = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        return "\n".join([self.title, *body] if self.title else body)

    def _repr_html_(self) -> str:
        def row(tag: str, cells: Sequence[str]) -> str:
            inner = "".join(f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in cells)
            return f"<tr>{inner}</tr>"

        caption = f"<caption>{escape(self.title)}</caption>" if self.title else ""
        body = "".join(row("td", cells) for cells in self._cells())
        return f"<table>{caption}{row('th', self.header) if self.header else ''}{body}</table>"

    def to_latex(self) -> str:
        """Return a `tabular` that needs no package, below the title as a comment."""

        def row(cells: Sequence[str]) -> str:
            return " & ".join(map(_latex, cells)) + r" \\"

        body = self._cells()
        columns = len(self.header) or max(map(len, body), default=1)
        header = [row(self.header), r"\hline"] if self.header else []
        lines = [rf"\begin{{tabular}}{{{'l' * columns}}}", r"\hline", *header, *map(row, body), r"\hline"]
        return "\n".join([*_comments(self.title), *lines, r"\end{tabular}"])


def _comments(text: str) -> list[str]:
    return [f"% {line}" for line in text.splitlines()]


def _latex(cell: str) -> str:
    """Return a cell as LaTeX that prints it, whatever commands it may spell."""
    if _NUMBER.fullmatch(cell):
        return "$" + re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", cell) + "$"

    def character(mark: str) -> str:
        position, _, code = unicodedata.decomposition(mark).partition(" ")
        if position in ("<super>", "<sub>") and " " not in code:
            return rf"\text{position[1:-1]}script{{{character(chr(int(code, 16)))}}}"
        return _LATEX.get(mark, mark)

    return "".join(map(character, cell))


def csv_rows(rows: Sequence[Mapping[str, object]]) -> str:
    """Return rows as CSV, with a column for each key. Nested keys are joined, as in `errors.loss`."""

    def cells(row: Mapping[str, object], prefix: str = "") -> Iterator[tuple[object, object]]:
        for key, value in row.items():
            if isinstance(value, Mapping):
                yield from cells(value, f"{prefix}{key}.")
            else:
                yield _no_formula(prefix + key), _no_formula(value)

    flat = [dict(cells(row)) for row in rows]
    text = io.StringIO()
    writer = csv.DictWriter(text, list({key: None for row in flat for key in row}), lineterminator="\n")
    writer.writeheader()
    writer.writerows(flat)
    return text.getvalue()


def _no_formula(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would evaluate."""
    is_formula = isinstance(cell, str) and re.match(r"\s*[=+\-@]", cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


class Printable:
    """A result that shows the same tables and paragraphs as text, HTML and LaTeX.

    A dataclass that derives from it needs `repr=False`.
    """

    def _parts(self) -> Sequence[Table | str]:
        """Return what to show, in order. Empty paragraphs are left out."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(str(part) for part in self._parts() if part)

    def to_latex(self) -> str:
        """Return each table as a `tabular` that needs no package, with the paragraphs as comments."""
        parts = [part for part in self._parts() if part]
        return "\n\n".join(
            part.to_latex() if isinstance(part, Table) else "\n".join(_comments(part)) for part in parts
        )

    def to_csv(self) -> str:
        """Return the rows of all tables as CSV. If there are several, the first column tells them apart."""
        tables = [part for part in self._parts() if isinstance(part, Table)]
        rows = []
        for number, table in enumerate(tables, 1):
            label = {"table": table.title or number} if len(tables) > 1 else {}
            for row in table.rows:
                names = [name or f"column {k}" for k, name in enumerate(table.header or [""] * len(row), 1)]
                rows.append(label | dict(zip(names, row, strict=True)))
        return csv_rows(rows)

    def _repr_html_(self) -> str:
        def html(part: Table | str) -> str:
            if isinstance(part, Table):
                return part._repr_html_()
            return "<p>" + escape(part).replace("\n", "<br>") + "</p>"

        return "".join(html(part) for part in self._parts() if part)
