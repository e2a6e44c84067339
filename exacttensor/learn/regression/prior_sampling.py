"""A prior for very few rows: the average over all settings that they allow, in place of the likeliest one.

The likeliest of 2d + 2 settings explains a dozen rows by chance. Here a Metropolis chain visits settings in
proportion to their evidence. Linear, additive and equally weighted models take up much of its range, so
curves, interactions and leading variables come forward only as far as the rows demand them.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import gammaln, ndtri

from exacttensor.learn.inputs.sampling import CACHED_ENTRIES
from exacttensor.learn.regression.prior import SMALLEST_VARIANCE, Prior
from exacttensor.learn.regression.screening import significant_terms

CHAIN_ROWS = 200
"""Each step costs the cube of its rows, so the chain sees this many at most."""
_PROPOSALS, _FEWEST_SWEEPS = 4000, 30


class _Setting(NamedTuple):
    """Alone, variable j has the variance exp(level + spread zⱼ), and degree k a share ∝ ρⱼᵏ / (k + 1)!^κ of it.

    A negative spread counts as 0. A negative bend makes curves and interactions fade together.
    """

    own: np.ndarray
    """(2, d) standard normal numbers: z, and each variable's departure from the usual log ρ."""
    level: float
    spread: float
    log_rho: float
    kappa: float
    log_amplitude: float
    bend: float
    log_noise: float

    @property
    def amplitude(self) -> float:
        return math.exp(min(self.log_amplitude - min(self.bend, 0), 12))

    def strengths(self) -> np.ndarray:
        return np.exp(self.level + max(self.spread, 0) * self.own[0])

    def is_allowed(self) -> bool:
        values = self._replace(level=np.log(self.strengths().sum()))
        return all(low <= getattr(values, name) <= high for name, (low, high) in _RANGES.items())


_RANGES = {
    "level": (-6, 3),  # of all strengths together
    "spread": (-2, 5),
    "log_rho": (-4, 3),
    "kappa": (0, 4),
    "log_amplitude": (-1, 6),
    "bend": (-20, 6),
    "log_noise": (-9, 0.5),
}
"""The settings that the variables share have uniform laws."""


class _Chain:
    """Metropolis steps in the shared settings, and in each variable's own."""

    def __init__(
        self, features: Sequence[np.ndarray], detail: Sequence[np.ndarray], targets: np.ndarray
    ) -> None:
        roots, d, width = features[0][:, 0], len(features), max(1, *map(len, detail))
        self.targets, self.scatter = targets / roots, roots**-2
        self.table = np.zeros((d, 1 + width, len(targets)))
        self.levels, self.shares = np.zeros((2, d, width))
        for j, (feature, levels) in enumerate(zip(features, detail, strict=True)):
            self.table[j, : 1 + len(levels)] = feature.T / feature[:, 0]
            self.levels[j, : len(levels)] = levels
            self.shares[j, : len(levels)] = 1 / np.bincount(levels)[levels]
        self.log_factorials = gammaln(self.levels + 2)
        # The chain finds its way from a few leading variables to equal ones sooner than back.
        links = np.square(self.table[:, 1:3] @ (targets * roots)).sum(axis=1)
        for term in significant_terms(features, [1 + len(levels) for levels in detail], targets):
            links[list(term.degrees)] += links.max()
        own = np.array([ndtri((links.argsort().argsort() + 0.5) / d), np.zeros(d)])
        self.setting = _Setting(own, -np.log(np.exp(2 * own[0]).sum()), 2, -1, 2, 3, 0, -2)
        self.kernel = self._kernel(self.setting)
        self.evidence = self._evidence(self.setting, self.kernel)

    def variances(self, setting: _Setting) -> np.ndarray:
        """Return the (d, width) variances of the functions after the constant."""
        rates = setting.log_rho + min(setting.bend, 0) + 0.7 * setting.own[1, :, None]
        logs = np.where(self.shares, rates * self.levels - setting.kappa * self.log_factorials, 0)
        shares = self.shares * np.exp(logs - logs.max(axis=1, keepdims=True))
        return shares * (setting.strengths() / (shares.sum(axis=1) + 1e-300))[:, None]

    def _factors(self, setting: _Setting) -> Iterator[np.ndarray]:
        """Yield each variable's factor of the kernel, in stacks that fit the cache.

        The last functions are left out as far as they hold less than the least noise, all together.
        """
        variances, step = self.variances(setting), 1 + CACHED_ENTRIES // len(self.targets) ** 2
        tails = variances.sum(axis=0)[::-1].cumsum()
        width = max(int(np.count_nonzero(tails > math.exp(_RANGES["log_noise"][0]))), 1)
        weights = np.ones((len(variances), 1 + width, 1))
        weights[:, 1:, 0] = variances[:, :width] / setting.amplitude
        for start in range(0, len(variances), step):
            block = self.table[start : start + step, : 1 + width]
            yield block.mT @ (block * weights[start : start + step])

    def _kernel(self, setting: _Setting) -> np.ndarray:
        kernel = np.ones((len(self.targets),) * 2)
        for stack in self._factors(setting):
            for factor in stack:
                kernel *= factor
        return kernel

    def _cholesky(self, setting: _Setting, kernel: np.ndarray) -> tuple[np.ndarray, int]:
        covariance = setting.amplitude * kernel
        covariance.flat[:: len(kernel) + 1] += math.exp(setting.log_noise) * self.scatter
        return lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)

    def _evidence(self, setting: _Setting, kernel: np.ndarray) -> float:
        cholesky, failed = self._cholesky(setting, kernel)
        if failed:
            return -np.inf
        white = lapack.dtrtrs(cholesky, self.targets, lower=True)[0]
        return -white @ white / 2 - np.log(cholesky.diagonal()).sum()

    def _consider(self, setting: _Setting, kernel: np.ndarray, rng: np.random.Generator) -> None:
        evidence = self._evidence(setting, kernel)
        if rng.exponential() > self.evidence - evidence and setting.is_allowed():
            self.setting, self.kernel, self.evidence = setting, kernel, evidence

    def sweep(self, rng: np.random.Generator) -> None:
        """Try a change in every setting. Cost O(d n² b + d n³)."""
        for name, (low, high) in _RANGES.items():
            trial = self.setting._replace(**{name: rng.normal(getattr(self.setting, name), (high - low) / 5)})
            if name == "spread":  # the total stays, or nearly every step would be refused
                shift = np.log(self.setting.strengths().sum() / trial.strengths().sum())
                trial = trial._replace(level=trial.level + shift)
            if trial.is_allowed():
                self._consider(trial, self.kernel if name == "log_noise" else self._kernel(trial), rng)
        # This step leaves the normal law as it is.
        drawn = 0.6 * self.setting.own + 0.8 * rng.normal(size=self.setting.own.shape)
        stacks = zip(
            self._factors(self.setting), self._factors(self.setting._replace(own=drawn)), strict=True
        )
        for variable, ratio in enumerate(one for old, new in stacks for one in new / old):
            own = self.setting.own.copy()
            own[:, variable] = drawn[:, variable]
            self._consider(self.setting._replace(own=own), self.kernel * ratio, rng)

    def left_out(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's leave-one-out residual, and minus the log of its density given the other rows."""
        root = lapack.dtrtri(self._cholesky(self.setting, self.kernel)[0], lower=True)[0]
        precisions = (root**2).sum(axis=0)
        residuals = root @ self.targets @ root / precisions
        return residuals, (residuals**2 * precisions - np.log(precisions)) / 2


def averaged_prior(
    features: Sequence[np.ndarray],
    detail: Sequence[np.ndarray],
    targets: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Prior, np.ndarray]:
    """Return the prior with the chain's typical variances, and each row's leave-one-out residual.

    Weighting the visits by one over a row's density takes that row out of the choice of settings too, so
    these residuals are not flattered by it. Past `CHAIN_ROWS`, the further rows tune only the noise.
    """
    if len(targets) > CHAIN_ROWS:
        first = [feature[:CHAIN_ROWS] for feature in features]
        return _retuned(averaged_prior(first, detail, targets[:CHAIN_ROWS], rng)[0], features, targets)
    roots = features[0][:, 0]
    mean = float(np.mean(targets * roots))
    sweeps, visits = max(_PROPOSALS // (len(features) + len(_RANGES)), _FEWEST_SWEEPS), []
    with np.errstate(all="ignore"):  # a kernel that overflows has no evidence, and is refused
        chain = _Chain(features, detail, targets - mean * roots)
        for sweep in range(sweeps):
            chain.sweep(rng)
            if sweep > sweeps / 3:
                setting = chain.setting
                visits.append(
                    (chain.variances(setting), setting.amplitude, setting.log_noise, *chain.left_out())
                )
    alone, amplitudes, log_noises, residuals, surprises = map(np.array, zip(*visits, strict=True))
    # Means would let a few curved visits outvote many straight ones. Medians of the strengths would silence
    # columns that say the same thing and take turns.
    amplitude, strengths = np.median(amplitudes), alone.sum(axis=2, keepdims=True) + 1e-300
    typical = np.median(alone / strengths, axis=0) * np.mean(np.sqrt(strengths), axis=0) ** 2
    variances = [
        np.append(1, row / amplitude)[: f.shape[1]].clip(SMALLEST_VARIANCE)
        for row, f in zip(typical, features, strict=True)
    ]
    errors = np.average(residuals, axis=0, weights=np.exp(surprises - surprises.max(axis=0)))
    return Prior(variances, amplitude, np.exp(np.median(log_noises)), mean), errors * roots


def _retuned(prior: Prior, features: Sequence[np.ndarray], targets: np.ndarray) -> tuple[Prior, np.ndarray]:
    """Return the prior with the noise of least leave-one-out error, and those residuals."""
    spectrum, vectors = np.linalg.eigh(replace(prior, noise=0.0).covariance(features))
    noises = prior.noise * np.logspace(-3, 2, 16)
    gains = 1 / (spectrum.clip(0)[:, None] + noises)
    errors = vectors @ (gains.T * (prior.centred(features, targets) @ vectors)).T / (vectors**2 @ gains)
    best = np.argmin((errors**2).sum(axis=0))
    return replace(prior, noise=noises[best]), errors[:, best]
