"""What MkDocs needs beside the pages: the home page, the API reference, and the notebooks."""

from importlib import import_module
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[2]
MODULES = ("", ".arithmetic", ".bases", ".optimize", ".certify", ".learn", ".datasets", ".strategies")


def reference(name: str) -> str:
    """Return a page with the docstring of each public class and function of a module."""
    module = import_module(name)
    members = (getattr(module, member) for member in module.__all__)
    homes = [
        f"{one.__module__}.{one.__name__}" for one in members if callable(one) and hasattr(one, "__name__")
    ]
    entries = (f"::: {home}" for home in homes if home.startswith("exacttensor."))
    return "\n\n".join([f"# `{name}`", module.__doc__ or "", *entries])


def on_files(files, config):
    home = (ROOT / "README.md").read_text(encoding="utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "index.md", content=home))
    for name in (f"exacttensor{module}" for module in MODULES):
        files.append(File.generated(config, f"api/{name}.md", content=reference(name)))
    for path in (ROOT / "CHANGELOG.md", *ROOT.glob("notebooks/*.ipynb"), *ROOT.glob("examples/*.*")):
        text = path.read_text(encoding="utf-8").replace("](docs/", "](")
        files.append(File.generated(config, path.relative_to(ROOT).as_posix(), content=text))
    return files
