"""`exacttensor sobol`."""

import warnings
from pathlib import Path
from typing import Annotated, Any

from exacttensor.cli import tables
from exacttensor.cli.options import Json, option, parsed
from exacttensor.cli.output import check_targets, print_json, say


def sobol(
    model: tables.Model,
    law: Annotated[
        list[str] | None,
        option("[NAME=]LAW", "The law of one input, or of all the others. Repeatable. [default: uniform]"),
    ] = None,
    output: Annotated[Path | None, option("FILE", "Also write the indices to this CSV file.")] = None,
    json: Json = False,
) -> None:
    """Print a fitted model's mean, variance and Sobol indices, for independent inputs.

    An input's first-order index is the share of the variance that it explains alone. Its total index
    adds its interactions with the others. The laws are:

    \b
    uniform                  on the model's domain, or over the categories
    data                     that of the column to which the model was fitted
    normal(mean, deviation)  lognormal(mu, sigma)   uniform(start, end)
    gumbel(mode, scale)      weibull(shape, scale)  triangular(start, mode, end)
    {"wet": 0.7, "dry": 0.3} the probabilities of categories or values
    """
    check_targets([output], sources=[model])
    regressor = tables.load_model(model, ("tree-regressor",), "a model that fit made of a numeric target")
    names = regressor.variable_names()
    laws = _laws(law or [], names)
    if output or json:
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            indices, mean, variance = (
                regressor.sobol_indices(laws),
                regressor.mean(laws),
                regressor.variance(laws),
            )
        doubt = "; ".join(dict.fromkeys(str(one.message) for one in caught)) or None
        if doubt:
            say("warning", doubt)
        shares = {"first_order": indices.first_order.tolist(), "total": indices.total.tolist()}
        ends = [(None, None) if one.levels else one.ends.tolist() for one in regressor.surrogate_.inputs]
        inputs = {"column": names, "start": [one[0] for one in ends], "end": [one[1] for one in ends]}
        tables.write_rows(inputs | {"law": list(map(str, laws))} | shares, output, quiet=True)
    if json:
        facts = {"columns": names, "domain": tables.domains_of(regressor), "laws": laws}
        facts |= {"mean": float(mean), "variance": float(variance), **shares}
        print_json(facts | tables.errors_of(regressor) | {"warning": doubt})
    else:
        print(regressor.summary(laws))


def _laws(texts: list[str], names: list[str]) -> list[Any]:
    """Return a law for each input, from texts LAW and NAME=LAW."""
    laws = tables.each_column("--law", texts, names, "uniform")
    complaint = '--law takes probabilities as {"label": 0.7, …}'
    return [parsed(law, complaint) if law.startswith("{") else law for law in laws]
