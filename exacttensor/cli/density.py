"""`exacttensor density`."""

from typing import Annotated, Any

from exacttensor.cli import tables
from exacttensor.cli.options import Json, Seed, given, option
from exacttensor.cli.output import check_targets, print_json
from exacttensor.errors import InputError


def density(
    data: tables.Data,
    save: tables.Save = None,
    domain: tables.Domain = None,
    basis: Annotated[str, option("NAME", "auto, hermite, legendre, multiwavelet or discrete.")] = "auto",
    discrete: tables.Discrete = None,
    loss: Annotated[str, option("NAME", "likelihood, or l2, whose estimate has no samples.")] = "likelihood",
    modes: Annotated[
        float | None,
        option("K", "Take each row as a curve and keep K modes; below 1, that share of the variance."),
    ] = None,
    degree: tables.Degree = None,
    max_rank: tables.MaxRank = None,
    max_components: Annotated[
        int | None, option("K", "The most Gaussians in a mixture beside the tree; 0 gives the tree alone.")
    ] = None,
    column: tables.Columns = None,
    ignore: tables.Ignore = None,
    decimal: tables.Decimal = None,
    encoding: tables.Encoding = "utf-8",
    header: tables.Header = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Learn the probability density of the rows of a CSV file."""
    from exacttensor.datasets.table import read_table
    from exacttensor.learn.curves import Curves
    from exacttensor.learn.density.estimator import Density

    check_targets([save], sources=[data])
    table = read_table(data, decimal=decimal, encoding=encoding, header=header)
    frame = tables.variable_frame(table, column, ignore, discrete)
    categories = tables.categories(table, frame, discrete)
    del table
    if modes is not None and domain:
        raise InputError("with --modes the variables are scores, which take no --domain")
    if modes is not None and categories:
        raise InputError(f"with --modes each row is a curve, so leave {categories[0]!r} out with --ignore")

    domains = [None if name in categories else domain for name in frame] if domain else None
    kinds = ["discrete" if name in categories else basis for name in frame] if categories else basis
    settings = given(
        domain=domains,
        degree=degree,
        max_rank=max_rank,
        max_components=max_components,
    )
    fitted = Density(loss=loss, basis=kinds, random_state=seed, verbose=True, **settings)
    model: Any = fitted
    if modes is not None:
        model = Curves(int(modes) if modes.is_integer() else modes, density=fitted)
    fitted = getattr(model.fit(frame), "density_", model)
    fitted.verbose = False
    if save:
        model.save(save)
    facts = {"model": model.kind, "columns": list(frame), "rows": len(frame)}
    heading = f"Density of {len(frame):,} rows"
    if modes is not None:
        facts |= {"modes": len(model.modes_), "variance_share": model.variance_share_}
        heading += (
            f", as scores of {len(model.modes_)} modes that hold {model.variance_share_:.1%} of the variance"
        )
    if json:
        risk = fitted.history_[fitted.history_.selected].held_out
        variables = list(map(str, fitted.axes_))
        facts |= {"bases": variables, "parts": fitted.parts_, "held_out_risk": risk}
        facts["atoms"] = [fitted.atoms_.get(position, []) for position in range(len(variables))]
        print_json(facts | {"ranks": fitted.ranks_, "storage": fitted.storage_})
    else:
        print(f"{heading}\n{fitted.summary()}")
