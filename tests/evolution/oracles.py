"""Exact motion under quadratic potentials, which keep a Gaussian a Gaussian. It shares no code with the package."""

import numpy as np


def quadratic_formula(matrix):
    """The formula of xᵀ matrix x / 2."""
    pairs = zip(*np.nonzero(matrix), strict=True)
    return " + ".join(f"({matrix[i, j]:.6g})/2*x[{i}]*x[{j}]" for i, j in pairs)


def gaussian_formula(widths, centres):
    """The formula of exp(−Σ widthsᵢ (xᵢ − centresᵢ)² / 2)."""
    terms = (f"{a:.6g}*(x[{i}] - ({q:.6g}))^2" for i, (a, q) in enumerate(zip(widths, centres, strict=True)))
    return f"exp(-({' + '.join(terms)})/2)"


def gaussian_at(matrix, widths, centres, momenta, time):
    """(A, b, c) with u = exp(−xᵀAx/2 + bᵀx + c) under H = (p² + xᵀ matrix x)/2, from a start of norm 1.

    An imaginary `time` −it gives exp(−tH). The matrix is positive definite.
    """
    squares, modes = np.linalg.eigh(matrix)
    rates, first = np.sqrt(squares), np.diag(widths)
    linear = widths * centres + 1j * np.asarray(momenta)
    constant = np.log(widths / np.pi).sum() / 4 - widths @ centres**2 / 2
    logarithm, before = 0j, 1.0
    for moment in np.linspace(0, 1, 400) * time:  # so that the determinant's logarithm is continuous
        cosine = modes * np.cos(rates * moment) @ modes.T
        sine = modes * (np.sin(rates * moment) / rates) @ modes.T
        position = cosine + 1j * sine @ first
        logarithm, before = logarithm + np.log(np.linalg.det(position) / before), np.linalg.det(position)
    inverse = np.linalg.inv(position)
    quadratic = (cosine @ first + 1j * matrix @ sine) @ inverse
    return quadratic, inverse.T @ linear, constant - logarithm / 2 + 0.5j * linear @ inverse @ sine @ linear


def distance(state, gaussian, count=4000):
    """The L² distance of a function from a Gaussian over the Gaussian's norm, by sampling a wider density."""
    quadratic, linear, constant = gaussian
    covariance = np.linalg.inv(quadratic.real)
    mean, dimension = covariance @ linear.real, len(linear)
    factor = np.linalg.cholesky(covariance * (0.5 + 6 / dimension))
    normal = np.random.default_rng(0).standard_normal((count, dimension))
    points = mean + normal @ factor.T
    exact = np.exp(-np.einsum("ni,ij,nj->n", points, quadratic, points) / 2 + points @ linear + constant)
    weights = np.exp((normal**2).sum(axis=1) / 2) * np.linalg.det(factor) * (2 * np.pi) ** (dimension / 2)
    square = np.exp(2 * constant.real + linear.real @ mean) * np.sqrt(np.linalg.det(np.pi * covariance))
    return np.sqrt(np.mean(weights * np.abs(state(points) - exact) ** 2) / square)


def random_case(seed, dimension):
    """A positive matrix that couples any two variables, and the widths, centres and momenta of a start."""
    rng = np.random.default_rng(seed)
    couplings = np.triu(
        rng.uniform(-0.5, 0.5, (dimension, dimension)) * (rng.random((dimension,) * 2) < 0.7), 1
    )
    matrix = np.round(np.diag(rng.uniform(0.7, 2, dimension)) + (couplings + couplings.T) / dimension, 3)
    return matrix, *np.round(rng.uniform([[0.7], [-1], [-1]], [[1.6], [1], [1]], (3, dimension)), 2)
