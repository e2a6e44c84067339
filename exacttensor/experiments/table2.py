"""Hu and Jin's Table 2: the harmonic oscillator."""

from exacttensor.experiments.eigenvalue_tables import TABLE_OPTIONS, report
from exacttensor.experiments.report import Report, Settings

OPTIONS = TABLE_OPTIONS


def run(settings: Settings) -> Report:
    return report(2, settings)
