"""The families by name, and bases from their records. A class that states a `name` is found by itself."""

import pkgutil
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from inspect import signature
from typing import Any

from exacttensor.bases import families, joined, legendre  # noqa: F401  (their classes register themselves)
from exacttensor.bases.basis import Basis
from exacttensor.bases.interval import Domain, Interval
from exacttensor.bases.parameters import symbolic_end
from exacttensor.bases.records import NAMED
from exacttensor.checks import one_of
from exacttensor.errors import FileFormatError, InputError

FORMS = ("raw", "normalised", "orthonormal")

for _module in pkgutil.iter_modules(families.__path__):
    import_module(f"{families.__name__}.{_module.name}")


@cache
def arguments_of(family: type[Basis]) -> tuple[str, ...]:
    """Return the names of the arguments that a class takes."""
    return tuple(signature(family).parameters)


def known_families() -> dict[str, type[Basis]]:
    """Return the classes that `make_basis` builds, by name: those that take a size."""
    return {name: family for name, family in sorted(NAMED.items()) if "size" in arguments_of(family)}


def make_basis(
    name: str, size: int, domain: Domain | None = None, form: str = "raw", **options: Any
) -> Basis:
    """Return `size` functions of a family, on `domain` or its own default, in one of `FORMS`."""
    family = NAMED[one_of(name, "basis", known_families())]
    known = arguments_of(family)
    if unknown := sorted(options.keys() - known):
        raise InputError(f"a {name} basis has no option {unknown[0]!r}; it takes {', '.join(known)}")
    if domain is not None and "domain" in known:
        options["domain"] = domain
    basis: Basis = family(size=size, **options)
    if domain is not None and "domain" not in known and Interval.of(domain, symbolic_end) != basis.domain:
        raise InputError(
            f"a {name} basis lives on {basis.domain}, not on {Interval.of(domain, symbolic_end)}"
        )
    return in_form(basis, form)


def in_form(basis: Basis, form: str) -> Basis:
    """Return a basis in one of `FORMS`."""
    return basis if one_of(form, "form", FORMS) == "raw" else getattr(basis, form)()


def basis_from_record(record: Mapping[str, Any]) -> Basis:
    """Return the basis that `Basis.to_record` described."""
    try:
        arguments = {name: _restored(value) for name, value in record.items()}
        family, form = NAMED[one_of(arguments.pop("family"), "basis", NAMED)], arguments.pop("form", "raw")
        if (measure := arguments.pop("measure", None)) is not None:
            return family(**arguments).orthonormal_under(measure)
        return in_form(family(**arguments), form)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise FileFormatError(f"a stored basis cannot be read: {error}") from error


def _restored(value: Any) -> Any:
    if isinstance(value, list):
        return [_restored(item) for item in value]
    return basis_from_record(value) if isinstance(value, Mapping) else value
