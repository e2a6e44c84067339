"""The published experiments, by name."""

from collections.abc import Sequence
from importlib import import_module

from exacttensor.checks import one_of
from exacttensor.errors import InputError
from exacttensor.experiments.report import Reports, Settings

NAMES = ("table1", "table2", "table3", "tnn", "composition", "density", "markov", "process")
"""Each is a module here, with `run(settings) -> Report` and `OPTIONS`, the optional settings that it reads."""


def reproduce(names: Sequence[str] = ("table1", "table2"), settings: Settings | None = None) -> Reports:
    """Run the named experiments in order. A setting that none of them reads is refused before any runs."""
    settings = settings or Settings()
    for name in names:
        one_of(name, "experiment", NAMES)
    modules = {name: import_module(f"exacttensor.experiments.{name}") for name in names}
    for option in settings.given():
        readers = [name for name, module in modules.items() if option in module.OPTIONS]
        if not readers:
            raise InputError(f"--{option} does not apply to {', '.join(modules)}")
        if option in ("plot", "data") and len(readers) > 1:
            raise InputError(f"--{option} names one file, so run {' and '.join(readers)} separately")
    return Reports(tuple(module.run(settings.only(module.OPTIONS)) for module in modules.values()))
