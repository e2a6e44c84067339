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
    discrete: Annotated[
        list[str] | None, option("NAME", "A column of categories, in text or numbers. Repeatable.")
    ] = None,
    loss: Annotated[str, option("NAME", "likelihood, or l2, whose estimate has no samples.")] = "likelihood",
    modes: Annotated[
        float | None,
        option("K", "Take each row as a curve and keep K modes; below 1, that share of the variance."),
    ] = None,
    degree: tables.Degree = None,
    max_rank: tables.MaxRank = None,
    column: tables.Columns = None,
    ignore: tables.Ignore = None,
    decimal: tables.Decimal = None,
    encoding: tables.Encoding = "utf-8",
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Learn the probability density of the rows of a CSV file."""
    from exacttensor.datasets.table import read_table

    check_targets([save], sources=[data])
    if modes is not None and (discrete or domain):
        raise InputError("with --modes the variables are scores, which take no --discrete or --domain")
    table = read_table(data, decimal=decimal, encoding=encoding)
    categories = [table.find(name) for name in discrete or ()]
    frame = tables.variable_frame(table, [*column, *categories] if column else (), ignore or (), categories)
    del table

    from exacttensor.learn.density import TreeDensity
    from exacttensor.learn.karhunen_loeve import KarhunenLoeve

    kinds = ["discrete" if name in categories else basis for name in frame] if categories else basis
    settings = given(domain=domain, degree=degree, max_rank=max_rank)
    model: Any = TreeDensity(loss=loss, basis=kinds, random_state=seed, verbose=True, **settings)
    if modes is not None:
        model = KarhunenLoeve(int(modes) if modes.is_integer() else modes, density=model)
    fitted = getattr(model.fit(frame), "density_", model).set_params(verbose=False)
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
        print_json(
            facts
            | {"bases": variables, "held_out_risk": risk, "ranks": fitted.ranks_, "storage": fitted.storage_}
        )
    else:
        print(f"{heading}\n{fitted.summary()}")
