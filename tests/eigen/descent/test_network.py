import json
import math

import mpmath
import numpy as np
import pytest

import exacttensor as et
from exacttensor.adapt.basis.mean_field import hartree_wells
from exacttensor.cli.app import run
from exacttensor.eigen.descent import network_quotient as tnn_quotient
from exacttensor.eigen.descent.network_quotient import NetworkQuotient, composite_gauss
from exacttensor.eigen.descent.network_training import random_network, train_network
from exacttensor.errors import InputError, ToleranceWarning

mp = mpmath.mp.clone()
mp.dps = 60
exact = np.vectorize(mp.mpf, otypes=[object])

COUPLED = et.Problem(
    3,
    [(0, 1), (-1, 2), (0, 2)],
    ["dirichlet", "neumann", "periodic"],
    kinetic="1 + i",
    potential="x[0]^2 + 3*x[0]*x[1]*cos(pi*x[2]) + 2",
)


def start(problem, rank, width):
    wells = hartree_wells(problem, 1, metastable=False)
    return wells, random_network(problem, wells, rank, width, seed=0)


def reference_quotient(parameters, nodes, weights):
    """COUPLED's quotient on the full grid of nodes, with slopes by differences, at 60 digits."""

    def factors(j, x):
        t = (2 * x - 1, (2 * x - 1) / 3, x - 1)[j]
        signal = np.array([mp.sinpi(t), mp.cospi(t)] if j == 2 else [t, 0])
        for matrix, bias in zip(parameters[:-2:2], parameters[1:-2:2], strict=True):
            signal = np.array([mp.tanh(z) for z in matrix[j] @ signal + bias[j, :, 0]])
        return (parameters[-2][j] @ signal + parameters[-1][j, :, 0]) * (1 - t**2 if j == 0 else 1)

    def on_grid(a, b, c):
        return (a[:, None, None] * b[:, None] * c).sum(axis=-1)

    h = mp.mpf(10) ** -20
    values = [np.array([factors(j, x) for x in nodes[j]]) for j in range(3)]
    slopes = [
        np.array([(factors(j, x + h) - factors(j, x - h)) / (2 * h) for x in nodes[j]]) for j in range(3)
    ]
    u, measure = on_grid(*values), on_grid(*weights[..., None])
    x, y, cosine = np.ix_(nodes[0], nodes[1], np.array([mp.cospi(z) for z in nodes[2]]))
    energy = (x**2 + 3 * x * y * cosine + 2) * u**2
    for j in range(3):
        energy = energy + (1 + j) * on_grid(*values[:j], slopes[j], *values[j + 1 :]) ** 2
    return (measure * energy).sum() / (measure * u**2).sum()


def test_quotient_and_gradient_match_finite_differences_at_60_digits(monkeypatch):
    monkeypatch.setattr(tnn_quotient, "GAUSS_POINTS", 3)
    monkeypatch.setattr(tnn_quotient, "BLOCK", 2)
    _, network = start(COUPLED, rank=2, width=2)
    edges = network.windows.ends
    value, gradients = NetworkQuotient(COUPLED, network.windows, edges, 2)(network.parameters)

    rule, point = list(map(exact, composite_gauss(edges))), list(map(exact, network.parameters))
    centre, step = reference_quotient(point, *rule), mp.mpf(10) ** -20
    assert value == pytest.approx(float(centre), rel=1e-14)
    for array, gradient in zip(point, gradients, strict=True):
        for index in np.ndindex(array.shape):
            array[index] += step
            difference = (reference_quotient(point, *rule) - centre) / step
            array[index] -= step
            assert gradient[index] == pytest.approx(float(difference), rel=1e-11, abs=1e-13)


def test_composite_gauss_is_exact_to_degree_23_on_each_panel():
    nodes, weights = composite_gauss(np.array([0, 0.3, 1]))
    assert weights @ np.maximum(nodes - 0.3, 0) ** 23 == pytest.approx(0.7**24 / 24, rel=1e-13)


@pytest.mark.parametrize(
    ("problem", "level"),
    [
        (et.Problem(10, (0, 1)), 10 * math.pi**2),
        (et.Problem(2, "line", potential="x[0]^2 + x[1]^2 + x[0]*x[1]"), 1.5**0.5 + 0.5**0.5),
        (et.Problem(1, "half-line", potential="-2/x[0]"), -1),
        (et.Problem(1, (0, "pi"), "periodic", potential="2*cos(2*x[0])"), -0.45513860410741354823),
        (et.Problem(1, "line", potential="abs(x[0] - 0.3)"), 1.0187929716474711),  # −(first zero of Ai′)
    ],
    ids=["laplacian", "coupled", "hydrogen", "mathieu", "kink"],
)
def test_it_finds_known_levels(problem, level):
    result = et.solve(problem, "tnn", tol=1e-4, rank=4, size=10)
    assert result.converged
    assert result.eigenvalues[0] == pytest.approx(level, rel=1e-4, abs=1e-4)


def test_the_state_is_the_normalised_eigenfunction_and_survives_a_file(tmp_path):
    result = et.solve(et.Problem(2, (0, 1)), "tnn", rank=2, size=8)
    points = np.random.default_rng(0).random((4, 5, 2))
    np.testing.assert_allclose(result.states[0](points), 2 * np.sin(np.pi * points).prod(axis=-1), atol=1e-3)
    assert result.states[0]([1, 0.5]) == 0
    result.save(tmp_path / "result.npz")
    loaded = et.load(tmp_path / "result.npz")
    assert loaded.to_json() == result.to_json()
    assert np.array_equal(loaded.states[0](points), result.states[0](points))
    assert "not a proved bound" in repr(loaded)
    assert "not a proved bound" in loaded._repr_html_()


def test_three_thousand_factors_stay_finite():
    problem = et.Problem(3000, (0, 100))
    wells, network = start(problem, rank=2, width=2)
    descent = train_network(problem, wells, network, steps=2)
    assert descent.quotient == pytest.approx(3000 * math.pi**2 / 100**2, rel=0.02)
    # The envelope 1 − t², normalised on a length of 100, is √(15/800) in the middle.
    assert descent.function.scaled(np.full(3000, 50)).log() == pytest.approx(
        1500 * math.log(15 / 800), rel=0.01
    )


def test_a_missed_tolerance_is_not_silent():
    with pytest.warns(ToleranceWarning, match="raise `steps`"):
        assert not et.solve(et.Problem(1, (0, 1)), "tnn", tol=1e-9, steps=4).converged
    with pytest.warns(ToleranceWarning, match="continuum"):
        assert not et.solve(
            et.Problem(1, "line", potential="exp(-x[0]^2)"), "tnn", tol=0.1, steps=4
        ).converged


@pytest.mark.parametrize("options", [{"digits": 30}, {"states": 2}, {"tree": "linear"}, {"size": [4, 5]}])
def test_what_it_cannot_do_is_refused(options):
    with pytest.raises(InputError, match="the method tnn"):
        et.solve(et.Problem(2, (0, 1)), "tnn", **options)


def test_the_command_claims_no_bound(tmp_path, capsys):
    saved = str(tmp_path / "result.npz")
    command = ["solve", "--dimension", "2", "--domain", "0", "1", "--method", "tnn", "--steps", "20"]
    assert run([*command, "--json", "--save", saved, "--plot", str(tmp_path / "plot.svg")]) == 0
    output = json.loads(capsys.readouterr().out)
    assert float(output["eigenvalues"][0]) == pytest.approx(2 * math.pi**2, rel=0.01)
    assert output["upper_bounds"] == output["lower_bounds"] == [None]
    assert "not a proved bound" in output["notes"][0]
    assert (tmp_path / "plot.svg").stat().st_size
    assert run(["verify", saved]) == 2
