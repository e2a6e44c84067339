"""`exacttensor integrals`: show a basis, its matrices, one entry, or the closed forms of the bands.

\b
gram       ∫ φi φj dx
stiffness  ∫ φi′ φj′ dx
moment     ∫ x^P φi φj dx, with --power P
matrix     any --weight and --derivatives
functions  the φi themselves
"""

from enum import StrEnum
from typing import Annotated

import typer

from exacttensor.cli.options import Json, given, option, refuse
from exacttensor.cli.output import print_json


class Kind(StrEnum):
    gram = "gram"
    stiffness = "stiffness"
    moment = "moment"
    matrix = "matrix"
    functions = "functions"


_FAMILIES = (
    "legendre, dirichlet-legendre, neumann-legendre, chebyshev, fourier, sine, cosine, hermite, laguerre, "
    "dirichlet-laguerre, neumann-laguerre, piecewise-legendre, piecewise-c0, piecewise-c1, multiwavelet, indicator"
)


def integrals(
    kind: Annotated[Kind, typer.Argument(help="What to show.")],
    basis: Annotated[str | None, option("NAME", _FAMILIES)] = None,
    size: Annotated[int | None, option("B", "Number of functions.")] = None,
    domain: Annotated[
        tuple[str, str] | None,
        option("S T", "Ends, such as 0 pi/2 or 0 oo. [default: -1 1, or the family's]"),
    ] = None,
    power: Annotated[int | None, option("P", "Power of x in a moment. [default: 2]")] = None,
    weight: Annotated[str | None, option("FORMULA", "Weight of a 'matrix', in x.")] = None,
    derivatives: Annotated[tuple[int, int] | None, option("P Q", "Derivative orders of a 'matrix'.")] = None,
    entry: Annotated[
        tuple[int, int] | None, option("I J", "Show one entry, from 0, with its integrand.")
    ] = None,
    bands: Annotated[bool, typer.Option("--bands", help="Show closed forms in the indices.")] = False,
    form: Annotated[str, option("NAME", "raw, normalised or orthonormal.")] = "raw",
    scale: Annotated[str | None, option("A", "Length scale on an unbounded domain.")] = None,
    centre: Annotated[str | None, option("C", "Centre of Hermite functions.")] = None,
    breakpoints: Annotated[
        list[str] | None, option("A B …", "Inner breakpoints of a piecewise basis.")
    ] = None,
    boundary: Annotated[str | None, option("NAME", "Boundary condition of a piecewise basis.")] = None,
    degree: Annotated[int | None, option("P", "Degree of multiwavelets.")] = None,
    function: Annotated[
        list[str] | None, option("FORMULA", "Your own basis: repeat for each function.")
    ] = None,
    digits: Annotated[int | None, option("N", "Show decimals of N digits. [default: exact]")] = None,
    latex: Annotated[bool, typer.Option("--latex", help="Write LaTeX.")] = False,
    as_json: Json = False,
) -> None:
    """Show exact integrals of a basis: a matrix, one entry, or closed forms of the bands.

    \b
    gram       ∫ φi φj dx
    stiffness  ∫ φi′ φj′ dx
    moment     ∫ x^P φi φj dx, with --power P
    matrix     any --weight and --derivatives
    functions  the φi themselves
    """
    refuse(
        (power is not None and kind != Kind.moment, "--power goes with 'moment'"),
        (bool(weight or derivatives) and kind != Kind.matrix, "--weight and --derivatives go with 'matrix'"),
        (bool(entry or bands) and kind == Kind.functions, "--entry and --bands go with a matrix"),
        (bands and (entry, digits) != (None, None), "--bands goes with neither --entry nor --digits"),
        (latex and as_json, "choose one of --latex and --json"),
        (not function and None in (basis, size), "give --basis and --size, or --function"),
    )
    from exacttensor.arithmetic.choice import checked_digits
    from exacttensor.bases.arguments import MAX_POWER
    from exacttensor.bases.catalogue import in_form, make_basis
    from exacttensor.bases.custom import CustomBasis
    from exacttensor.bases.views import Functions, View
    from exacttensor.checks import whole
    from exacttensor.optimize.progress import progress_bar

    digits = None if digits is None else checked_digits(digits)
    options = given(scale=scale, centre=centre, boundary=boundary, degree=degree)
    if breakpoints is not None:
        options["breakpoints"] = [point.strip() for point in ",".join(breakpoints).split(",")]
    if function:
        refuse(
            (bool(options) or (basis, size) != (None, None), "--function replaces --basis and its options")
        )
        chosen = in_form(CustomBasis(function, domain or (-1, 1)), form)
    else:
        chosen = make_basis(basis or "", size or 0, domain, form, **options)

    view: View = Functions(chosen, digits)
    if kind != Kind.functions:
        if kind == Kind.moment:
            weight = f"x^{whole(2 if power is None else power, 'the power of a moment', 0, MAX_POWER)}"
        matrix = chosen.inspect(
            1 if weight is None else weight,
            (1, 1) if kind == Kind.stiffness else derivatives or (0, 0),
            digits,
        )
        view = matrix.entry(*entry) if entry else matrix.bands() if bands else matrix
    with progress_bar("Integrating"):
        output = view.to_json() if as_json else view.latex() if latex else str(view)
    if isinstance(output, dict):
        print_json(output)
    else:
        print(output)
