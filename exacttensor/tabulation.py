"""Tables and paragraphs as text, HTML, LaTeX and CSV. No cell is ever cut or wrapped, so no digit is lost."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape

_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?(e[+-]?\d+)?")
# A spreadsheet evaluates the first kind and turns the second into a number or date.
_INTERPRETED = re.compile(r"'*(?:\s*[=+\-@＝＋－＠]|[\t\r\n]|[0-9][0-9.,:/ eE%+-]*$)")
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


def is_code(cell: str) -> bool:
    """Return whether `cell` has digits that a float would lose: 007, or more than fifteen."""
    return bool(re.fullmatch(r"0[0-9]+|[0-9]{16,}", cell))


def protect(text: str, may_be_number: bool = False) -> str:
    """Return `text` behind an apostrophe if a spreadsheet would evaluate it or change its value.

    A plain number stays as it is only if the cell `may_be_number`; a label such as 1.10 must stay text.
    """
    if may_be_number and re.fullmatch(r"-?[0-9]*[.,]?[0-9]+([eE][+-]?[0-9]+)?", text) and not is_code(text):
        return text
    return f"'{text}" if _INTERPRETED.match(text) else text


def unprotect(text: str) -> str:
    """Undo `protect`."""
    return text[1:] if text.startswith("'") and _INTERPRETED.match(text) else text


def csv_columns(columns: Mapping[str, Sequence[object]], numbers: Collection[str] = ()) -> str:
    """Return columns as CSV, with all text protected. In the columns named in `numbers`, text may be a number."""
    texts, cells = set(columns), []
    for name, values in columns.items():
        safe: dict[object, str] = {}
        if any(issubclass(kind, str) for kind in set(map(type, values))):
            labels = {cell for cell in values if isinstance(cell, str)}
            safe = {label: protect(label, name in numbers) for label in labels}
            texts.update(labels)
        cells.append([safe[cell] if isinstance(cell, str) else cell for cell in values] if safe else values)
    # A spreadsheet set to another separator would start a new, unprotected cell there.
    splittable = any(mark in text for text in texts for mark in ";\t\r")
    result = io.StringIO()
    writer = csv.writer(
        result, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC if splittable else csv.QUOTE_MINIMAL
    )
    writer.writerow(map(protect, columns))
    writer.writerows(zip(*cells, strict=True))
    return result.getvalue()


def csv_rows(rows: Sequence[Mapping[str, object]]) -> str:
    """Return rows as CSV, with a column for each key. Nested keys are joined, as in `errors.loss`."""

    def cells(row: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
        for key, value in row.items():
            if isinstance(value, Mapping):
                yield from cells(value, f"{prefix}{key}.")
            else:
                yield prefix + key, value

    flat = [dict(cells(row)) for row in rows]
    names = {key: None for row in flat for key in row}
    return csv_columns({name: [row.get(name) for row in flat] for name in names}, numbers=names)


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
