"""Hu and Jin's Table 1: the Laplacian."""

from exacttensor.experiments.eigenvalue_tables import report
from exacttensor.experiments.report import Report, Settings

OPTIONS = ("digits", "dimension")


def run(settings: Settings) -> Report:
    return report(1, settings)
