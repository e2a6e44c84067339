import json

import numpy as np
import pytest
from scipy import stats

from exacttensor.experiments import density, markov, process, truncated_normal
from exacttensor.experiments.report import Settings


def test_the_error_estimate_matches_a_closed_form():
    covariance = truncated_normal.COVARIANCE
    wider = stats.multivariate_normal(np.zeros(6), 1.2 * covariance)
    exact = np.sqrt(1 - 2 * 1.1**-3 + 1.2**-3)  # ∫ N(0, aΣ) N(0, bΣ) is proportional to (a + b)⁻³
    assert truncated_normal.relative_error(wider.pdf) == pytest.approx(exact, rel=0.03)
    assert pytest.approx(-775.85, abs=0.01) == truncated_normal.LEAST_RISK


def test_both_estimators_reach_the_slides_range():
    signed, squared = density.run(Settings(samples=3000, trials=1)).to_json()["rows"]
    assert squared["median_error"] < 0.22 and signed["median_error"] < 0.47
    assert squared["split_found"] == [True]


def test_a_permuted_chain_is_put_in_order():
    row = markov.trial(20_000, 3, "likelihood")
    assert row["found_storage"] <= row["chain_storage"] == 240 < row["start_storage"]


def test_process_labels_its_synthetic_curves_and_draws_them(tmp_path, monkeypatch):
    curves = process.synthetic_curves
    monkeypatch.setattr(process, "synthetic_curves", lambda _, rng: curves(200, rng))
    report = process.run(Settings(dimension=2, plot=tmp_path / "curves.svg"))
    rows = json.loads(json.dumps(report.to_json(), allow_nan=False))["rows"]
    risks = {row["model"]: row["log_risk"] for row in rows if row["functions"] == "automatic"}
    assert risks["tree"] < risks["rank one"]
    assert "SYNTHETIC" in str(report) and "Sampled: tree" in (tmp_path / "curves.svg").read_text()
