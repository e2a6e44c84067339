from exacttensor.tabulation import Printable, Table


class Result(Printable):
    def _parts(self):
        return [Table(("a", "<b>"), [(1, None)], "title"), "", "x < y\nsecond line"]


def test_a_result_prints_its_tables_and_paragraphs():
    assert repr(Result()) == "title\na  <b>\n-  ---\n1  -\n\nx < y\nsecond line"


def test_text_stays_text_in_html():
    html = Result()._repr_html_()
    assert "&lt;b&gt;" in html and "<b>" not in html
    assert html.endswith("</table><p>x &lt; y<br>second line</p>")
