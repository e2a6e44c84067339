"""Run the pages of the guide, and write each example's output and picture below it.

python docs/site/refresh.py [PAGE.md ...]
"""

import io
import re
import shlex
import shutil
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt

from exacttensor.cli.app import run as run_command

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = re.compile(
    r"^(?P<block>```(?P<language>python|sh)\n(?P<code>.*?)^```\n)"
    r"(?:\n```text\n.*?^```\n)?(?:\n!\[(?P<caption>[^\]]*)[^\n]*\n)?",
    re.MULTILINE | re.DOTALL,
)


def run(page: Path, names: dict, example: re.Match) -> str:
    """Return an example with what it prints and draws. A page has one picture, which keeps its caption."""
    with redirect_stdout(io.StringIO()) as printed:
        if example["language"] == "python":
            exec(example["code"], names)
        else:
            for line in example["code"].splitlines():
                run_command(shlex.split(line)[1:])
    parts = [example["block"], f"```text\n{printed.getvalue()}```\n" if printed.getvalue() else ""]
    if plt.get_fignums():
        plt.savefig(page.with_suffix(".png"), dpi=72, bbox_inches="tight")
        plt.close("all")
        parts.append(f"![{example['caption'] or ''}]({page.stem}.png)\n")
    return "\n".join(filter(None, parts))


if __name__ == "__main__":
    pages = [Path(name).resolve() for name in sys.argv[1:]] or sorted((ROOT / "docs" / "guide").glob("*.md"))
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        shutil.copytree(ROOT / "examples", "examples")
        for page in pages:
            text = EXAMPLE.sub(partial(run, page, {}), page.read_text(encoding="utf-8"))
            page.write_text(text, encoding="utf-8")
