"""Losses of a CP function with coefficients (d, r, b) in JAX, as a careful user would write them, linear in d.

They divide by overlaps, which is JAX's fastest form. ∫u⁴ is by Gauss's rule, over unordered pairs of terms.
"""

import numpy as np

RATE = 1e-4


def _forms(a, gram, stiffness):
    overlaps, energies = a @ gram @ a.swapaxes(1, 2), a @ stiffness @ a.swapaxes(1, 2)
    product = overlaps.prod(0)
    return product.sum(), (product * (energies / overlaps).sum(0)).sum()


def poisson(gram, stiffness, integrals):
    return lambda a: _forms(a, gram, stiffness)[1] / 2 - (a @ integrals).prod(0).sum()


def gross_pitaevskii(gram, stiffness, values, weights, strength, by_logs):
    """`by_logs` takes the long product through logarithms, which holds only for positive overlaps."""
    import jax.numpy as jnp

    def loss(a):
        rows, columns = np.triu_indices(a.shape[1])
        terms, counts = a @ values.T, np.where(rows == columns, 1.0, 2.0)
        squares = terms[:, rows] * terms[:, columns]
        overlaps = (squares * weights) @ squares.swapaxes(1, 2)
        product = jnp.exp(jnp.log(overlaps).sum(0)) if by_logs else overlaps.prod(0)
        norm, energy = _forms(a, gram, stiffness)
        return energy / norm + strength * (counts @ product @ counts) / norm**2

    return loss


def jax_adam(loss, coefficients, steps, rate=RATE):
    """Return a callable that takes all steps in one jitted `scan`, and returns the loss before the last."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def step(state, t):
        a, m, v = state
        value, g = jax.value_and_grad(loss)(a)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        return (a - rate * (m / (1 - 0.9**t)) / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8), m, v), value

    run = jax.jit(lambda a: jax.lax.scan(step, (a, a * 0, a * 0), jnp.arange(1.0, steps + 1))[1][-1])
    start = jnp.asarray(coefficients)
    return lambda: float(run(start))
