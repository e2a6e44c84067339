"""`exacttensor sobol`."""

from exacttensor.cli import tables
from exacttensor.cli.options import Json
from exacttensor.cli.output import check_targets, print_json


def sobol(model: tables.Model, output: tables.Output = None, json: Json = False) -> None:
    """Print a fitted model's mean, variance and Sobol indices, for independent uniform inputs."""
    check_targets([output], sources=[model])
    regressor = tables.load_model(model, ("tree-regressor",), "a model that fit made of a numeric target")
    names, indices, domain = regressor.variable_names(), regressor.sobol_indices(), regressor.domain_
    shares = {"first_order": indices.first_order.tolist(), "total": indices.total.tolist()}
    tables.write_rows(
        {"column": names, "start": domain[:, 0], "end": domain[:, 1], **shares}, output, quiet=True
    )
    if json:
        moments = {"mean": float(regressor.mean()), "variance": float(regressor.variance())}
        print_json(
            {
                "columns": names,
                "domain": domain.tolist(),
                **moments,
                **shares,
                "held_out_error": regressor.error_,
            }
        )
    else:
        print(regressor.summary())
