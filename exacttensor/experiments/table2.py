"""Hu and Jin's Table 2: the harmonic oscillator."""

from exacttensor.experiments.eigenvalue_tables import report
from exacttensor.experiments.report import Report, Settings

OPTIONS = ("digits", "dimension")


def run(settings: Settings) -> Report:
    return report(2, settings)
