"""Hu and Jin's Table 1: the Laplacian."""

from exacttensor.experiments.eigenvalue_tables import TABLE_OPTIONS, report
from exacttensor.experiments.report import Report, Settings

OPTIONS = TABLE_OPTIONS


def run(settings: Settings) -> Report:
    return report(1, settings)
