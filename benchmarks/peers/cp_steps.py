"""Adam on the CP Rayleigh quotient of a separable problem, as each peer's user would write it, linear in d.

Coefficients have shape (d, r, b). With Gram overlaps Gⱼ and energy overlaps Hⱼ (each r × r), the loss is
Σ (Πⱼ Gⱼ)(Σⱼ Hⱼ / Gⱼ) / Σ Πⱼ Gⱼ. That form divides by overlaps, and is the fastest one for the peers.
Each function returns a callable that takes the steps from the start and returns the last loss.
"""

import numpy as np

from benchmarks.peers import cp_losses

RATE = 1e-3


def quotient(coefficients, gram, energy):
    transposed = coefficients.swapaxes(1, 2)
    overlaps, energies = coefficients @ gram @ transposed, coefficients @ energy @ transposed
    product = overlaps.prod(0)
    return (product * (energies / overlaps).sum(0)).sum() / product.sum()


def jax_adam(coefficients, gram, energy, steps, scanned):
    """The whole run of `steps` steps is one jitted `scan`; `scanned` also contracts the variables by `scan`."""
    import jax
    import jax.numpy as jnp

    def chain(a, gram, energy):
        def link(carry, pair):
            return (carry[0] * pair[0], carry[1] * pair[0] + carry[0] * pair[1]), None

        pairs = a @ gram @ a.swapaxes(1, 2), a @ energy @ a.swapaxes(1, 2)
        (norm, total), _ = jax.lax.scan(
            link, (jnp.ones_like(pairs[0][0]), jnp.zeros_like(pairs[0][0])), pairs
        )
        return total.sum() / norm.sum()

    loss = chain if scanned else quotient
    return cp_losses.jax_adam(lambda a: loss(a, gram, energy), coefficients, steps, RATE)


def torch_adam(coefficients, gram, energy, steps):
    import torch

    torch.set_num_threads(1)
    matrices = torch.tensor(gram), torch.tensor(energy)

    def run():
        a = torch.tensor(coefficients, requires_grad=True)
        optimiser = torch.optim.Adam([a], lr=RATE, fused=True)
        for _ in range(steps):
            optimiser.zero_grad()
            loss = quotient(a, *matrices)
            loss.backward()
            optimiser.step()
        return loss.item()

    return run


def mpf_adam(coefficients, gram, energy, steps, digits):
    """numpy object arrays of mpmath's `mpf`, with the gradient written out by hand."""
    import mpmath

    context = mpmath.mp.clone()
    context.dps = digits
    convert, root = np.frompyfunc(context.convert, 1, 1), np.frompyfunc(context.sqrt, 1, 1)
    start, gram, energy = convert(coefficients), convert(gram), convert(energy)
    beta1, beta2, rate, guard = map(context.mpf, ("0.9", "0.999", "0.001", "1e-8"))

    def run():
        a, m, v = start, start * 0, start * 0
        for t in range(1, steps + 1):
            images = a @ gram, a @ energy
            overlaps, energies = (image @ a.swapaxes(1, 2) for image in images)
            product, ratios = overlaps.prod(0), energies / overlaps
            norm, total = product.sum(), ratios.sum(0)
            loss = (product * total).sum() / norm
            weights = product * (2 / norm) / overlaps
            g = weights @ images[1] + (weights * (total - loss - ratios)) @ images[0]
            m, v = m * beta1 + g * (1 - beta1), v * beta2 + g * g * (1 - beta2)
            a = a - m * (rate / (1 - beta1**t)) / (root(v / (1 - beta2**t)) + guard)
        return loss

    return run
