"""Public names that import their module on first use."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def exports(
    package: str, homes: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """Return `__getattr__`, `__dir__` and `__all__` for a package.

    `homes` maps each public name to its module, relative to the package unless it starts with "exacttensor.".
    """

    def attribute(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        home = homes[name]
        return getattr(import_module(home if home.startswith("exacttensor.") else f"{package}.{home}"), name)

    return attribute, lambda: sorted(homes), sorted(homes)
