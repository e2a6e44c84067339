"""`exacttensor integrals`: show a basis, its matrices, one entry, or the closed forms of the bands."""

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
    products = "products"
    functions = "functions"
    families = "families"


def integrals(
    kind: Annotated[Kind, typer.Argument(help="What to show.")],
    basis: Annotated[str | None, option("NAME", "A family, such as legendre; 'families' lists them.")] = None,
    size: Annotated[int | None, option("B", "Number of functions.")] = None,
    domain: Annotated[
        tuple[str, str] | None,
        option("S T", "Ends, such as 0 pi/2, 0 oo or s t. [default: -1 1, or the family's]"),
    ] = None,
    power: Annotated[int | None, option("P", "Power of x in a moment. [default: 2]")] = None,
    weight: Annotated[
        str | None, option("FORMULA", "Weight of a 'matrix' or of 'products', in x; 'own' is the family's.")
    ] = None,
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
    alpha: Annotated[str | None, option("A", "α of Jacobi or generalised Laguerre polynomials.")] = None,
    beta: Annotated[str | None, option("B", "β of Jacobi polynomials.")] = None,
    order: Annotated[str | None, option("L", "λ of Gegenbauer polynomials.")] = None,
    factors: Annotated[int | None, option("N", "Functions in each of the 'products'. [default: 3]")] = None,
    positive: Annotated[
        list[str] | None, option("NAME", "A parameter that is positive: repeat for each.")
    ] = None,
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
    products   ∫ φi φj φk dx, or of four functions with --factors 4
    functions  the φi themselves
    families   the names that --basis takes

    Any name but x in the ends, the scale or the weight is a parameter.
    """
    refuse(
        (power is not None and kind != Kind.moment, "--power goes with 'moment'"),
        (factors is not None and kind != Kind.products, "--factors goes with 'products'"),
        (
            bool(weight) and kind not in (Kind.matrix, Kind.products),
            "--weight goes with 'matrix' or 'products'",
        ),
        (bool(derivatives) and kind != Kind.matrix, "--derivatives goes with 'matrix'"),
        (
            bool(entry or bands) and kind in (Kind.products, Kind.functions),
            "--entry and --bands go with a matrix",
        ),
        (bands and (entry, digits) != (None, None), "--bands goes with neither --entry nor --digits"),
        (latex and as_json, "choose one of --latex and --json"),
        (
            not function and None in (basis, size) and kind != Kind.families,
            "give --basis and --size, or --function",
        ),
    )
    import sympy

    from exacttensor.arithmetic.choice import checked_digits
    from exacttensor.bases.arguments import MAX_POWER
    from exacttensor.bases.basis import Basis
    from exacttensor.bases.catalogue import in_form, known_families, make_basis
    from exacttensor.bases.families.custom import CustomBasis
    from exacttensor.bases.parameters import symbolic
    from exacttensor.bases.views import Families, Functions, Products, View
    from exacttensor.checks import whole
    from exacttensor.progress import progress_bar

    digits = None if digits is None else checked_digits(digits)
    signed = frozenset(sympy.Symbol(name, positive=True) for name in positive or ())

    def chosen() -> Basis:
        options = given(scale=scale, centre=centre, boundary=boundary, degree=degree)
        options |= given(alpha=alpha, beta=beta, order=order)
        if breakpoints is not None:
            options["breakpoints"] = [point.strip() for point in ",".join(breakpoints).split(",")]
        if function:
            refuse(
                (
                    bool(options) or (basis, size) != (None, None),
                    "--function replaces --basis and its options",
                )
            )
        built = (
            CustomBasis(function, domain or (-1, 1))
            if function
            else make_basis(basis or "", size or 0, domain, **options)
        )
        return in_form(built.subs({symbol: symbol for symbol in signed}), form)

    def weight_of(basis: Basis, formula: str | None) -> sympy.Expr:
        if formula == "own":
            return symbolic(getattr(basis.raw, "weight", 1))
        return symbolic(1 if formula is None else formula, signed | basis.parameters)

    view: View
    if kind == Kind.families:
        view = Families(known_families())
    elif kind == Kind.functions:
        view = Functions(chosen(), digits)
    elif kind == Kind.products:
        view = Products(
            shown := chosen(), weight_of(shown, weight), 3 if factors is None else factors, digits
        )
    else:
        if kind == Kind.moment:
            weight = f"x^{whole(2 if power is None else power, 'the power of a moment', 0, MAX_POWER)}"
        matrix = (shown := chosen()).inspect(
            weight_of(shown, weight),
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
