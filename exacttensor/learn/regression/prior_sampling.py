"""A prior for very few rows: the average over all settings that they allow, in place of the likeliest one.

The likeliest of 2d + 2 settings explains a dozen rows by chance. Here a Metropolis chain visits settings in
proportion to their evidence. Linear, additive and equally weighted models take up much of its range, so
curves, interactions and leading variables come forward only as far as the rows demand them.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack
from scipy.special import gammaln, ndtri

from exacttensor.learn.regression.prior import SMALLEST_VARIANCE, Prior
from exacttensor.learn.regression.screening import significant_terms

CHAIN_ROWS = 200
"""Each step costs the cube of its rows, so the chain sees this many at most."""
_RANGES = np.array([(-6, 3), (-2, 5), (-4, 3), (0, 4), (-1, 6), (-20, 6), (-9, 0.5)])
"""Uniform laws for the shared settings, in the order of `_Setting.shared`."""
_STEPS = np.array([1.2, 1.2, 2, 1, 3, 6, 2])
_SPREAD, _NOISE = 1, 6
_PROPOSALS, _FEWEST_SWEEPS, _KEPT = 5000, 30, 40
_BLOCK_ENTRIES = 2**16


@dataclass(frozen=True)
class _Setting:
    """Alone, variable j has the variance exp(level + spread zⱼ); degree k has a share ∝ ρⱼᵏ / (k + 1)!^κ of it."""

    shared: np.ndarray
    """The level, the spread, the usual log ρ, κ, log amplitude, the bend and log noise.

    A negative spread counts as 0. A negative bend makes curves and interactions fade together.
    """
    own: np.ndarray
    """(2, d) standard normal numbers: z, and each variable's departure from the usual log ρ."""

    @property
    def amplitude(self) -> float:
        return math.exp(min(self.shared[4] - min(self.shared[5], 0), 12))

    @property
    def noise(self) -> float:
        return math.exp(self.shared[_NOISE])

    def strengths(self) -> np.ndarray:
        return np.exp(self.shared[0] + max(self.shared[_SPREAD], 0) * self.own[0])

    def is_allowed(self) -> bool:
        """The range of the level is that of the log of all strengths together."""
        values = np.append(np.log(self.strengths().sum()), self.shared[1:])
        return bool((np.clip(values, *_RANGES.T) == values).all())


class _Chain:
    """Metropolis steps in the shared settings, and in each variable's own."""

    def __init__(
        self, features: Sequence[np.ndarray], detail: Sequence[np.ndarray], targets: np.ndarray
    ) -> None:
        count, d = len(targets), len(features)
        roots = features[0][:, 0]
        self.targets, self.scatter = targets / roots, roots**-2
        highest = max(6, 20 * count // d)  # rows that are shared among many variables resolve few degrees
        widths = [int(np.count_nonzero(levels < highest)) for levels in detail]
        self.table = np.zeros((d, count, max(*widths, 1)))
        self.levels, self.shares = np.zeros((2, d, self.table.shape[2]))
        for j, (feature, levels, width) in enumerate(zip(features, detail, widths, strict=True)):
            self.table[j, :, :width] = feature[:, 1 : width + 1] / feature[:, :1]
            self.levels[j, :width], self.shares[j, :width] = (
                levels[:width],
                1 / np.bincount(levels)[levels[:width]],
            )
        # The chain finds its way from a few leading variables to equal ones sooner than back.
        links = np.square(self.table[:, :, :2].transpose(0, 2, 1) @ (targets * roots)).sum(axis=1)
        for term in significant_terms(features, [width + 1 for width in widths], targets):
            links[list(term.degrees)] += links.max()
        own = np.array([ndtri((links.argsort().argsort() + 0.5) / d), np.zeros(d)])
        self.setting = _Setting(np.array([-np.log(np.exp(2 * own[0]).sum()), 2, -1, 2, 3, 0, -2]), own)
        self.kernel = self._kernel(self.setting)
        self.evidence = self._evidence(self.setting, self.kernel)

    def variances(self, setting: _Setting) -> np.ndarray:
        """Return the (d, width) variances of the functions after the constant, over the amplitude."""
        growth, steepness = setting.shared[2] + min(setting.shared[5], 0), setting.shared[3]
        rates = growth + 0.7 * setting.own[1, :, None]
        rates -= np.logaddexp(0, rates - 1.3 * steepness)  # so that the shares peak by the third degree
        shares = self.shares * np.exp(rates * self.levels - steepness * gammaln(self.levels + 2))
        return shares * (setting.strengths() / setting.amplitude / (shares.sum(axis=1) + 1e-300))[:, None]

    def _factors(self, setting: _Setting) -> Iterator[np.ndarray]:
        """Yield each variable's factor of the kernel, in stacks that fit the cache."""
        variances, step = self.variances(setting), 1 + _BLOCK_ENTRIES // len(self.targets) ** 2
        for start in range(0, len(variances), step):
            block = self.table[start : start + step]
            yield 1 + (block * variances[start : start + step, None]) @ block.transpose(0, 2, 1)

    def _kernel(self, setting: _Setting) -> np.ndarray:
        kernel = np.ones((len(self.targets),) * 2)
        for stack in self._factors(setting):
            kernel *= stack.prod(axis=0)
        return kernel

    def _cholesky(self, setting: _Setting, kernel: np.ndarray) -> tuple[np.ndarray, int]:
        covariance = setting.amplitude * kernel
        covariance.flat[:: len(kernel) + 1] += setting.noise * self.scatter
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
        for index, step in enumerate(
            _STEPS * rng.normal(size=len(_STEPS)) * rng.choice([0.4, 1.5], len(_STEPS))
        ):
            trial = replace(self.setting, shared=self.setting.shared + step * np.eye(len(_STEPS))[index])
            if index == _SPREAD:  # the total stays, or nearly every step would be refused
                trial.shared[0] += np.log(self.setting.strengths().sum() / trial.strengths().sum())
            if trial.is_allowed():
                self._consider(trial, self.kernel if index == _NOISE else self._kernel(trial), rng)
        # These steps, half of them fresh draws, leave the normal law as it is.
        kept = rng.choice([0, 0.85], self.setting.own.shape)
        drawn = kept * self.setting.own + np.sqrt(1 - kept**2) * rng.normal(size=kept.shape)
        stacks = zip(
            self._factors(self.setting), self._factors(replace(self.setting, own=drawn)), strict=True
        )
        for variable, ratio in enumerate(one for old, new in stacks for one in new / old):
            own = self.setting.own.copy()
            own[:, variable] = drawn[:, variable]
            self._consider(_Setting(self.setting.shared, own), self.kernel * ratio, rng)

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
    sweeps, visits = max(_PROPOSALS // (len(features) + 10), _FEWEST_SWEEPS), []
    with np.errstate(all="ignore"):  # a kernel that overflows has no evidence, and is refused
        chain = _Chain(features, detail, targets - mean * roots)
        for remaining in reversed(range(sweeps)):
            chain.sweep(rng)
            if remaining < 2 * sweeps / 3 and remaining % (1 + sweeps // (2 * _KEPT)) == 0:
                amplitude, noise = chain.setting.amplitude, chain.setting.noise
                visits.append(
                    (amplitude * chain.variances(chain.setting), amplitude, noise, *chain.left_out())
                )
    alone, amplitudes, noises, residuals, surprises = map(np.array, zip(*visits, strict=True))
    # Means would let a few curved visits outvote many straight ones. Medians of the strengths would silence
    # columns that say the same thing and take turns.
    amplitude, strengths = np.median(amplitudes), alone.sum(axis=2, keepdims=True) + 1e-300
    typical = np.median(alone / strengths, axis=0) * np.mean(np.sqrt(strengths), axis=0) ** 2
    variances = [
        np.concatenate([[1], row / amplitude, np.zeros(f.shape[1])])[: f.shape[1]].clip(SMALLEST_VARIANCE)
        for row, f in zip(typical, features, strict=True)
    ]
    errors = np.average(residuals, axis=0, weights=np.exp(surprises - surprises.max(axis=0)))
    return Prior(variances, amplitude, np.median(noises), mean), errors * roots


def _retuned(prior: Prior, features: Sequence[np.ndarray], targets: np.ndarray) -> tuple[Prior, np.ndarray]:
    """Return the prior with the noise of least leave-one-out error, and those residuals."""
    spectrum, vectors = np.linalg.eigh(replace(prior, noise=0.0).covariance(features))
    noises = prior.noise * np.logspace(-3, 2, 16)
    gains = 1 / (spectrum.clip(0)[:, None] + noises)
    errors = vectors @ (gains.T * (prior.centred(features, targets) @ vectors)).T / (vectors**2 @ gains)
    best = np.argmin((errors**2).sum(axis=0))
    return replace(prior, noise=noises[best]), errors[:, best]
