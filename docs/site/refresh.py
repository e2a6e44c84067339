"""Run the pages of the guide, and write each example's output and picture below it.

python docs/site/refresh.py [PAGE.md ...]
"""

import io
import re
import shutil
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = re.compile(
    r"^(```python\n(.*?)^```\n)(?:\n```text\n.*?^```\n)?(?:\n!\[[^\n]*\n)?", re.MULTILINE | re.DOTALL
)


def run(page: Path, names: dict, example: re.Match) -> str:
    """Return an example with what it prints and draws. A page has one picture."""
    with redirect_stdout(io.StringIO()) as printed:
        exec(example[2], names)
    parts = [example[1], f"```text\n{printed.getvalue()}```\n" if printed.getvalue() else ""]
    if plt.get_fignums():
        plt.savefig(page.with_suffix(".png"), dpi=72, bbox_inches="tight")
        plt.close("all")
        parts.append(f"![The picture that this example draws]({page.stem}.png)\n")
    return "\n".join(filter(None, parts))


if __name__ == "__main__":
    pages = [Path(name).resolve() for name in sys.argv[1:]] or sorted((ROOT / "docs" / "guide").glob("*.md"))
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        shutil.copytree(ROOT / "examples", "examples")
        for page in pages:
            text = EXAMPLE.sub(partial(run, page, {}), page.read_text(encoding="utf-8"))
            page.write_text(text, encoding="utf-8")
