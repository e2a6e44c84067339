"""The families by name, and bases from their records."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from exacttensor.bases.basis import Basis
from exacttensor.bases.chebyshev import Chebyshev
from exacttensor.bases.fourier import Cosine, Fourier, Sine
from exacttensor.bases.hermite import Hermite
from exacttensor.bases.indicator import Indicator
from exacttensor.bases.interval import Interval
from exacttensor.bases.joined import Joined
from exacttensor.bases.laguerre import DirichletLaguerre, Laguerre, NeumannLaguerre
from exacttensor.bases.legendre import DirichletLegendre, Legendre, NeumannLegendre
from exacttensor.bases.multiwavelet import Multiwavelet
from exacttensor.bases.piecewise import PiecewiseC0, PiecewiseC1, PiecewiseLegendre
from exacttensor.checks import one_of
from exacttensor.errors import FileFormatError, InputError

FAMILIES: dict[str, Any] = {
    family.name: family
    for family in (
        *(Legendre, DirichletLegendre, NeumannLegendre, Chebyshev, Fourier, Sine, Cosine),
        *(Hermite, Laguerre, DirichletLaguerre, NeumannLaguerre),
        *(PiecewiseLegendre, PiecewiseC0, PiecewiseC1, Multiwavelet, Indicator),
    )
}
FORMS = ("raw", "normalised", "orthonormal")


def make_basis(name: str, size: int, domain: Any = None, form: str = "raw", **options: Any) -> Basis:
    """Return `size` functions of a family, on `domain` or its own default, in one of `FORMS`."""
    family = FAMILIES[one_of(name, "basis", FAMILIES)]
    known = [field.name for field in fields(family) if field.init]
    if unknown := sorted(options.keys() - known):
        raise InputError(f"a {name} basis has no option {unknown[0]!r}; it takes {', '.join(known)}")
    if domain is not None and "domain" in known:
        options["domain"] = domain
    basis: Basis = family(size=size, **options)
    if domain is not None and "domain" not in known and Interval.of(domain) != basis.domain:
        raise InputError(f"a {name} basis lives on {basis.domain}, not on {Interval.of(domain)}")
    return in_form(basis, form)


def in_form(basis: Basis, form: str) -> Basis:
    """Return a basis in one of `FORMS`."""
    return basis if one_of(form, "form", FORMS) == "raw" else getattr(basis, form)()


def basis_from_record(record: Mapping[str, Any]) -> Basis:
    """Return the basis that `Basis.to_record` described."""
    try:
        if record["family"] == Joined.name:
            return Joined(tuple(map(basis_from_record, record["parts"])))
        options = dict(record)
        if options["family"] == "custom":
            from exacttensor.bases.custom import CustomBasis

            return in_form(CustomBasis(options["functions"], options["domain"]), options.get("form", "raw"))
        return make_basis(options.pop("family"), **options)
    except (KeyError, TypeError, ValueError) as error:
        raise FileFormatError(f"a stored basis cannot be read: {error}") from error
