"""`exacttensor predict`."""

import math
from typing import Annotated, Any

import typer

from exacttensor.cli import tables
from exacttensor.cli.options import Json, option
from exacttensor.cli.output import check_targets, print_json, say
from exacttensor.errors import InputError

_KINDS = ("tree-regressor", "low-rank-classifier", "tree-density", "karhunen-loeve")


def predict(
    model: tables.Model,
    data: tables.Data,
    output: tables.Output = None,
    keep: Annotated[list[str] | None, option("NAME", "Copy this column, such as an id. Repeatable.")] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add the probability of each class.")
    ] = False,
    cdf: Annotated[
        bool,
        typer.Option(
            "--cdf", help="For a density, write the chance that no variable exceeds the row's value."
        ),
    ] = False,
    decimal: tables.Decimal = None,
    encoding: tables.Encoding = "utf-8",
    header: tables.Header = None,
    json: Json = False,
) -> None:
    """Write a model's prediction for each row of a CSV file; for a density, the log density."""
    from exacttensor.datasets.selection import copied_column
    from exacttensor.datasets.table import read_table

    check_targets([output], sources=[model, data])
    estimator = tables.load_model(model, _KINDS, "a model from fit or density")
    if probabilities and not hasattr(estimator, "predict_proba"):
        raise InputError(f"--probabilities needs a classifier, but {model} holds {estimator.kind!r}")
    if cdf and not hasattr(estimator, "cdf"):
        raise InputError(f"--cdf needs a density, but {model} holds {estimator.kind!r}")
    table = read_table(data, decimal=decimal, encoding=encoding, header=header)
    names = estimator.variable_names()
    labels = zip(names, getattr(estimator, "labels_", ()), strict=False)
    inputs = table.frame(names, {name: known for name, known in labels if known})
    if hasattr(estimator, "domain_"):
        numeric = [not (one.nominal or one.periodic) for one in estimator.surrogate_.inputs]
        _note_strangers(inputs.loc[:, numeric], estimator.domain_[numeric])
    if hasattr(estimator, "predict"):
        heading, values = "prediction", estimator.predict(inputs)
    else:
        heading, values = (
            ("cdf", estimator.cdf(inputs)) if cdf else ("log_density", estimator.score_samples(inputs))
        )
    columns = {heading: values}
    facts: dict[str, Any] = {}
    if probabilities:
        chances = estimator.predict_proba(inputs)
        columns |= {f"P({label})": one for label, one in zip(estimator.classes_, chances.T, strict=True)}
        facts = {"classes": estimator.classes_.tolist(), "probabilities": chances.tolist()}
    kept = {table.find(name): copied_column(table, name) for name in keep or ()}
    if clashes := kept.keys() & columns.keys():
        raise InputError(f"cannot keep the column {clashes.pop()!r}: the output has one of that name")
    tables.write_rows(kept | columns, output, quiet=json, copied=list(kept))
    if json:
        listed = [None if value == -math.inf else value for value in values.tolist()]
        print_json(
            {"predictions": listed, **facts, "kept": {name: one.tolist() for name, one in kept.items()}}
        )


def _note_strangers(inputs: Any, ends: Any) -> None:
    """Say how many rows lie beyond a regressor's domain by over a tenth of its width."""
    margin = (ends[:, 1] - ends[:, 0]) / 10
    far = (inputs < ends[:, 0] - margin) | (inputs > ends[:, 1] + margin)
    if count := far.any(axis=1).sum():
        where = f"well outside the model's domain in {', '.join(map(repr, far.columns[far.any()]))}"
        say("note", f"{count:,} of {len(far):,} rows lie {where}; their predictions are extrapolated")
