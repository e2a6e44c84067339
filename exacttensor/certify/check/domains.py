"""Whether the functions of given bases may be used in a bound. The stored bases decide, never a label."""

from collections.abc import Sequence

from exacttensor.bases.basis import Basis
from exacttensor.errors import MismatchError
from exacttensor.operators.problem.problem import Problem


def require_form_domain(problem: Problem, bases: Sequence[Basis]) -> None:
    """Raise unless every function is continuous and meets the Dirichlet and periodic conditions exactly.

    Outside the form domain a Rayleigh quotient can lie below the lowest level.
    """
    problem.require_schrodinger("a bound")
    if len(bases) != problem.dimension:
        raise MismatchError(
            f"the problem has {problem.dimension} variables, but there are {len(bases)} bases"
        )
    places = zip(bases, problem.domains, problem.boundaries, strict=True)
    for (basis, domain, boundary), variable in {place: j for j, place in enumerate(places)}.items():
        name = f"the {basis.raw.name} basis of x[{variable}]"
        if basis.domain != domain:
            raise MismatchError(f"{name} lives on {basis.domain}, but the problem's domain is {domain}")
        if not basis.in_form_domain(boundary):
            raise MismatchError(
                f"{name} is not continuous or does not meet the {boundary} condition, so it gives no upper bound"
            )


def outside_operator_domain(problem: Problem, bases: Sequence[Basis]) -> str | None:
    """Return why ‖Hu‖ is meaningless in these bases, or None if they are C¹ and meet every condition."""
    places = zip(bases, problem.boundaries, strict=True)
    for (basis, boundary), variable in {place: j for j, place in enumerate(places)}.items():
        if not basis.in_operator_domain(boundary):
            return (
                f"the {basis.raw.name} basis of x[{variable}] is not C¹ or does not meet the {boundary} "
                "condition on the slope, so the state is not in the domain of H"
            )
    return None


def extends_by_zero(problem: Problem, variable: int) -> bool:
    """Return whether a variable has no free end, so that its form domain embeds in that of the line."""
    domain = problem.domains[variable]
    return problem.boundaries[variable] == "dirichlet" or not (domain.start.is_finite or domain.end.is_finite)
