"""The published experiments, by name."""

from collections.abc import Sequence
from dataclasses import fields, replace
from importlib import import_module
from typing import Any

from exacttensor.checks import one_of
from exacttensor.errors import InputError
from exacttensor.experiments.report import Reports, Settings

TABLES = ("table1", "table2")
NAMES = (*TABLES, "table3", "tnn", "composition", "density", "markov", "process")
"""Each is a module here, with `run(settings) -> Report` and `OPTIONS`, the optional settings that it reads."""


def reproduce(
    names: str | Sequence[str] = TABLES, settings: Settings | None = None, **changes: Any
) -> Reports:
    """Run the named experiments in order, and return their tables beside the published figures.

    The keywords are the fields of `Settings`. For Tables 1 and 2 those are `digits`, `dimension`, `size`, `rank`,
    `steps`, `learning_rate`, `start` (the constant c of the paper's eq. 9), `assembly` and `plot`. A setting that
    none of the experiments reads is refused before any runs.
    """
    for key in changes:
        one_of(key, "setting", [field.name for field in fields(Settings)])
    settings = replace(settings or Settings(), **changes)
    names = [names] if isinstance(names, str) else names
    for name in names:
        one_of(name, "experiment", NAMES)
    modules = {name: import_module(f"exacttensor.experiments.{name}") for name in names}
    for option in settings.given():
        readers = [name for name, module in modules.items() if option in module.OPTIONS]
        if not readers:
            raise InputError(f"--{option.replace('_', '-')} does not apply to {', '.join(modules)}")
        if option in ("plot", "data") and len(readers) > 1:
            raise InputError(f"--{option} names one file, so run {' and '.join(readers)} separately")
    return Reports(tuple(module.run(settings.only(module.OPTIONS)) for module in modules.values()))
