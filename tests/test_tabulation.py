import csv
import io
import shutil
import subprocess

import pytest

from exacttensor.datasets.writing import csv_text
from exacttensor.tabulation import Printable, Table, csv_rows


class Result(Printable):
    def _parts(self):
        return [Table(("a", "<b>"), [(1, None)], "title"), "", "x < y\nsecond line"]


def test_a_result_prints_its_tables_and_paragraphs():
    assert repr(Result()) == "title\na  <b>\n-  ---\n1  -\n\nx < y\nsecond line"


def test_text_stays_text_in_html():
    html = Result()._repr_html_()
    assert "&lt;b&gt;" in html and "<b>" not in html
    assert html.endswith("</table><p>x &lt; y<br>second line</p>")


class Awkward(Printable):
    def _parts(self):
        cells = [
            [r"\input{x} 5% a_b & #1 $ ~ ^", "-1.5e-07"],
            ["[λ₁² ≤ ν₁₂ < E − E₀ ± cm⁻¹", None],
            ["=1+1", "-x[0]"],
        ]
        return [Table(("@name", ""), cells, "Δ\ntitle"), "A note\nof two lines.", Table((), [["alone", 2]])]


def test_latex_prints_every_cell_as_text():
    text = Awkward().to_latex()
    assert r"\textbackslash{}input\{x\} 5\% a\_b \& \#1 \$ \~{} \^{} & $-1.5 \times 10^{-7}$ \\" in text
    assert "% A note\n% of two lines." in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path):
    document = rf"\documentclass{{article}}\begin{{document}}{Awkward().to_latex()}\end{{document}}"
    (tmp_path / "table.tex").write_text(document, encoding="utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "table.tex"], cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "table.pdf").stat().st_size


def test_csv_is_rectangular_and_holds_no_formula():
    header, *rows = csv.reader(io.StringIO(Awkward().to_csv()))
    assert header == ["table", "'@name", "column 2", "column 1"]
    assert [row[2] for row in rows] == ["-1.5e-07", "", "'-x[0]", "2"] and rows[2][1] == "'=1+1"


def test_results_and_predictions_guard_their_cells_alike():
    texts = ["＝1", "1-2", "007", "a;=1+1", "-0.12345678901234567890123"]
    written = csv_rows([{"cell": text} for text in texts])
    assert written == csv_text({"cell": texts}, copied=["cell"])
    assert written.split()[1:] == ['"\'＝1"', '"\'1-2"', '"\'007"', '"a;=1+1"', f'"{texts[-1]}"']
