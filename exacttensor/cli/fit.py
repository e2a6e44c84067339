"""`exacttensor fit`."""

import warnings
from typing import Annotated, Any

import typer

from exacttensor.cli import tables
from exacttensor.cli.options import Json, Seed, given, option, refuse
from exacttensor.cli.output import check_targets, print_json, say
from exacttensor.errors import OutlierWarning
from exacttensor.tabulation import some

Fitted = tuple[Any, dict[str, Any], str]
"""A model, and what to say of it as JSON and as text."""


def fit(
    data: tables.Data,
    target: Annotated[str, option("COLUMN", "The column to predict: numbers, or the names of classes.")],
    save: tables.Save = None,
    classify: Annotated[
        bool, typer.Option("--classify", help="Take the target's numbers as classes.")
    ] = False,
    balanced: Annotated[
        bool, typer.Option("--balanced", help="Give each class the same total weight.")
    ] = False,
    weights: Annotated[
        str | None, option("COLUMN", "The weight of each row, such as one over its variance.")
    ] = None,
    robust: Annotated[
        bool, typer.Option("--robust", help="Set gross outliers of a numeric target aside.")
    ] = False,
    basis: Annotated[
        list[str] | None,
        option(
            "[NAME=]BASIS",
            "legendre, fourier, spline or multiwavelet, for one input or the others. Repeatable.",
        ),
    ] = None,
    contrast: Annotated[
        str | None,
        option(
            "LOSS",
            "squared, absolute, quantile(0.9), huber(1), poisson, logistic, or a formula in y and f.",
        ),
    ] = None,
    column: tables.Columns = None,
    ignore: tables.Ignore = None,
    discrete: tables.Discrete = None,
    domain: tables.Domain = None,
    degree: tables.Degree = None,
    max_rank: tables.MaxRank = None,
    decimal: tables.Decimal = None,
    encoding: tables.Encoding = "utf-8",
    header: tables.Header = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Learn one column of a CSV file from the others.

    A target of numbers gives a regression, and one of words a classifier. Inputs may be numbers or categories.
    """
    from exacttensor.datasets.selection import read_target, read_weights
    from exacttensor.datasets.table import read_table

    check_targets([save], sources=[data])
    table = read_table(data, decimal=decimal, encoding=encoding, header=header)
    target, weights = table.find(target), weights if weights is None else table.find(weights)
    values, are_classes = read_target(table, target, classify)
    refuse(
        (balanced and not are_classes, "--balanced goes with a target of classes"),
        (weights == target, "--weights names the target"),
        (
            are_classes and bool(robust or basis or contrast),
            "--robust, --basis and --contrast go with a numeric target",
        ),
        (
            target in map(table.find, discrete or ()),
            "--discrete is for inputs; for the target, pass --classify",
        ),
    )
    inputs = tables.variable_frame(
        table, column, [target, *filter(None, [weights]), *(ignore or ())], discrete
    )
    categories, lines = tables.categories(table, inputs, discrete), table.lines
    rows = inputs, values, read_weights(table, weights) if weights else None
    del table
    settings = given(domain=domain, degree=degree, categorical=categories, random_state=seed, verbose=True)
    if are_classes:
        model, facts, text = _classify(
            rows, settings | given(rank=max_rank, class_weight="balanced" if balanced else None)
        )
    else:
        if len(set(values)) == 2 and not contrast:
            say("note", f"{target!r} has two values and is fitted as a number; --classify makes them classes")
        bases = tables.each_column("--basis", basis, list(inputs), "legendre") if basis else None
        settings |= given(max_rank=max_rank, robust=robust, basis=bases, contrast=contrast)
        model, facts, text = _regress(rows, lines, settings)
    model.verbose = False
    if save:
        model.save(save)
    if json:
        columns = {"target": target, "columns": list(inputs), "categories": categories}
        print_json({"model": model.kind, **columns, "rows": len(inputs), **facts})
    else:
        print(f"{target} from {some(list(inputs), 8)}, on {len(inputs):,} rows\n{text}")


def _classify(rows: tuple[Any, Any, Any], settings: dict[str, Any]) -> Fitted:
    import numpy as np

    from exacttensor.learn.classification.accuracy import held_out_accuracy
    from exacttensor.learn.classification.estimator import Classifier

    model = Classifier(**settings).fit(*rows)
    accuracy, count = held_out_accuracy(model, *rows) or (None, 0)
    classes, (_, y, weights) = model.classes_.tolist(), rows
    commonest = max(np.average(y == label, weights=weights) for label in classes)
    text = [f"Classifier of rank {model.rank} for the classes {some(list(map(str, classes)))}"]
    if count:
        text.append(f"Accuracy on {count:,} rows held out of a second fit: {accuracy:.1%} (an estimate)")
    text.append(f"Always naming the commonest class would score {commonest:.1%}")
    return model, {"classes": classes, "held_out_accuracy": accuracy}, "\n".join(text)


def _regress(rows: tuple[Any, Any, Any], lines: Any, settings: dict[str, Any]) -> Fitted:
    from exacttensor.learn.regression.estimator import SUSPECTS, Regressor

    with warnings.catch_warnings(action="ignore", category=OutlierWarning):  # it knows no lines
        model = Regressor(**settings).fit(*rows)
    if outliers := lines[model.outliers_].tolist():
        listed = some(list(map(str, outliers)))
        say("warning", f"these lines were set aside as gross outliers: {listed}")
    if model.suspects_.size:
        advice = SUSPECTS if model.robust else f"{SUSPECTS} or pass --robust"
        say("warning", f"the lines {some(list(map(str, lines[model.suspects_])))} {advice}")
    tensor = model.function_.tensor
    far = {"outlier_lines": outliers, "suspect_lines": lines[model.suspects_].tolist()}
    facts = tables.errors_of(model) | {"ranks": tensor.ranks, "storage": tensor.storage}
    return model, facts | {"domain": tables.domains_of(model), **far}, model.summary()
