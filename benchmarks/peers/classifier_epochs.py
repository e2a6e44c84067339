"""One epoch of the degree-one multi-output model, by automatic differentiation in JAX and PyTorch.

Each builder takes float32 features (steps, batch, d), labels (steps, batch) and the starting parameters
w (r, classes) and a (d, r). It returns a function that trains for one epoch and gives the first step's loss.

Both take the product a few features at a time: one product over a (batch, d, r) array is several times slower.
"""

import numpy as np

RATE = 0.01
CHUNK = 28


def jax_epoch(features, labels, start, divide):
    """With `divide`, the product's gradient is product / factor, which JAX's own rule does not use."""
    import jax
    import jax.numpy as jnp

    @jax.custom_vjp
    def dividing_product(x, a):
        return plain_product(x, a)

    def plain_product(x, a):
        def times(product, pair):
            return product * (1 + jnp.outer(*pair)), None

        return jax.lax.scan(times, jnp.ones((len(x), a.shape[1])), (x.T, a))[0]

    def forward(x, a):
        product = plain_product(x, a)
        return product, (x, a, product)

    def backward(saved, adjoint):
        x, a, product = saved
        weighted = adjoint * product
        return None, jax.lax.map(lambda pair: pair[0] @ (weighted / (1 + jnp.outer(*pair))), (x.T, a))

    dividing_product.defvjp(forward, backward)

    def loss(parameters, x, y):
        logits = (dividing_product if divide else plain_product)(x, parameters[1]) @ parameters[0]
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), y[:, None], axis=1).mean()

    def step(state, batch):
        parameters, first, second, count = state
        value, gradients = jax.value_and_grad(loss)(parameters, *batch)
        first = [0.9 * m + 0.1 * g for m, g in zip(first, gradients, strict=True)]
        second = [0.999 * v + 0.001 * g * g for v, g in zip(second, gradients, strict=True)]
        size = RATE * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        moved = [
            p - size * m / (jnp.sqrt(v) + 1e-8) for p, m, v in zip(parameters, first, second, strict=True)
        ]
        return (moved, first, second, count + 1), value

    @jax.jit
    def epoch(parameters, batches):
        zeros = [jnp.zeros_like(array) for array in parameters]
        return jax.lax.scan(step, (parameters, zeros, zeros, 1.0), batches)

    arguments = list(map(jnp.asarray, start)), (jnp.asarray(features), jnp.asarray(labels, np.int32))
    return lambda: float(jax.block_until_ready(epoch(*arguments))[1][0])


def torch_epoch(features, labels, start):
    import torch

    torch.set_num_threads(1)
    batches = list(zip(torch.tensor(features), torch.tensor(labels, dtype=torch.long), strict=True))

    def epoch():
        w, a = (torch.tensor(array, requires_grad=True) for array in start)
        optimiser, one, losses = torch.optim.Adam([w, a], RATE, fused=True), torch.ones(()), []
        for x, y in batches:
            product = one
            for columns, rows in zip(x.T.contiguous().split(CHUNK), a.split(CHUNK), strict=True):
                product = product * torch.addcmul(one, columns[:, :, None], rows[:, None]).prod(dim=0)
            loss = torch.nn.functional.cross_entropy(product @ w, y)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.item())
        return losses[0]

    return epoch
