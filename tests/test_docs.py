"""Every Python block and every `exacttensor` command in the manual runs, a page at a time."""

import re
import shlex
import shutil
from importlib import import_module
from pathlib import Path

import pytest

from exacttensor.cli.app import run

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__docs__"}
    for language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("exacttensor "):
                assert run(shlex.split(line, comments=True)[1:]) == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:|#)([\w./-]+\.\w+)(?:#[^)]*)?\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    "module", ["", ".arithmetic", ".optimize", ".bases", ".certify", ".learn", ".datasets"]
)
def test_every_public_name_loads_and_is_listed(module):
    package = import_module(f"exacttensor{module}")
    listing = (ROOT / "docs" / "reference" / "api.md").read_text(encoding="utf-8")
    for name in package.__all__:
        assert getattr(package, name) is not None and f"`{name}`" in listing, name
