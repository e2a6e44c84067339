"""Enclosures of ⟨uᵢ, A uⱼ⟩ for the outputs of a tree tensor, with one spectral-norm error a message.

A node's message in channel c is Qᵀ(Σ coefficient · ⊗ₖ Mₖ)Q, for its core Q and its children's messages Mₖ.
If each Mₖ is off by at most eₖ and, true or computed, has norm at most nₖ, then the message is off by at most
‖Q‖² Σ |coefficient| Σₖ eₖ Πⱼ≠ₖ nⱼ, plus the error of the node's own products. For isometric cores ‖Q‖ = 1,
so errors add along a chain, where entrywise balls would multiply. Between two tensors, the bra's core P takes the
place of the first Q, and ‖P‖‖Q‖ that of ‖Q‖².
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from flint import arb

from exacttensor.arithmetic import Array, Balls
from exacttensor.arithmetic.rigorous.limbs import SLACK, WIDTH, Limbs, distinct_objects
from exacttensor.certify.check.witness import require
from exacttensor.operators.discrete import DiscreteOperator, Transfers

_ONE_PRODUCT = 10**6  # below this many multiplications, zeros cost less than a loop that skips them
_BLOCK = 2**20  # entries of the images that are formed at a time, so that they stay in the cache


@dataclass(frozen=True, eq=False)
class _Message:
    """Channel c is 2^exponents[c] · (matrices[c] + a matrix of 2-norm at most errors[c] units)."""

    matrices: Limbs
    exponents: Array
    errors: Array
    norms: Array


def tree_forms(
    operator: DiscreteOperator,
    cores: Sequence[Array],
    count: int,
    known: dict[int, tuple] | None = None,
    bras: Sequence[Array] | None = None,
) -> Array:
    """Return balls of shape (root channels, K, K), whose rows belong to the cores `bras` if those are given.

    `operator` is in balls, the cores are float64 or balls, and `count` is the number of limbs. Calls with the
    same count may share `known`, in which the cores are kept as limbs.
    """
    balls = operator.arithmetic
    assert isinstance(balls, Balls)
    tree = operator.tree
    leaves: dict[int, _Message] = {}
    messages: dict[int, _Message] = {}
    scale = 0

    def normalised(array: Array) -> tuple[Limbs, int, float]:
        if known is None:
            return _normalised_core(array, count, balls)
        if id(array) not in known:  # the array is kept too, so that no other takes its address
            known[id(array)] = array, _normalised_core(array, count, balls)
        return known[id(array)][1]

    with balls.context(), np.errstate(over="ignore", invalid="ignore"):
        for node, variable in enumerate(tree.variable):
            core, exponent, gain = found = normalised(cores[node])
            bra, bra_exponent, bra_gain = found if bras is None else normalised(bras[node])
            scale, gain = scale + exponent + bra_exponent, math.sqrt(gain * bra_gain) * SLACK
            if variable is None:
                children = [messages.pop(child) for child in tree.children[node]]
                messages[node] = _interior(core, gain, children, operator.transfers[node], bra)
                continue
            matrices = operator.matrices[variable]
            if id(matrices) not in leaves:
                leaves[id(matrices)] = _local_matrices(matrices, count)
            local = leaves[id(matrices)]
            images = local.matrices.reshape(-1, core.shape[0]) @ core
            images = images.reshape(len(matrices), -1, core.shape[1]).transposed()
            product = images.reshape(-1, bra.shape[0]) @ bra
            messages[node] = _rescaled(product, local.exponents, gain * local.errors)
        root = messages[tree.root]
        sizes = np.where(np.isnan(root.errors), np.inf, root.errors).tolist()
        errors = np.array([arb(0, size) * arb((1, -WIDTH * count)) for size in sizes])
        exponents = root.exponents[:, None, None] + scale
        return balls.ldexp(root.matrices.balls() + errors[:, None, None], exponents)


def _normalised_core(core: Array, count: int, balls: Balls) -> tuple[Limbs, int, float]:
    """Return Q = core / 2^exponent of norm near 1, the exponent, and a bound on ‖Q‖²."""
    if core.dtype == np.float64:
        exponent = math.frexp(np.abs(core).max())[1]
        floats = np.ldexp(core, -exponent)
    else:
        mantissas, exponents = balls.split(core)
        floats, exponent = balls.to_float(mantissas), int(exponents)
    floats = floats.reshape(-1, core.shape[-1])
    exponent += math.frexp(0.99 * math.sqrt(np.abs(floats.T @ floats).sum(0).max()))[1]
    scaled = Limbs.of(core, count, -exponent)
    return scaled, exponent, float(scaled.reshape(-1, core.shape[-1]).spectral_norms()) ** 2 * SLACK


def _local_matrices(matrices: Array, count: int) -> _Message:
    enclosed, exponents = Limbs.normalised(matrices, count)
    errors = np.full(len(matrices), enclosed.radius * max(matrices.shape[1:]))
    return _Message(Limbs(enclosed.limbs), exponents, errors, np.ones(len(matrices)))


def _interior(
    core: Limbs, gain: float, children: list[_Message], transfers: Transfers, bra: Limbs | None = None
) -> _Message:
    channels, picks = transfers.channels, transfers.children
    norm, error = np.ones(len(channels)), np.zeros(len(channels))
    for child, pick in zip(children, picks.T, strict=True):
        norm, error = norm * child.norms[pick], error * child.norms[pick] + norm * child.errors[pick]

    # Each new exponent makes the summands of its channel add up to at most about 1.
    scales = sum(child.exponents[pick] for child, pick in zip(children, picks.T, strict=True))
    numbers, places = distinct_objects(transfers.coefficients)
    sizes = np.array(list(map(_log_size, numbers)))[places] + scales
    sizes += np.log2(np.fmax(np.fmin(norm, 4), 1))
    starts = np.flatnonzero(np.diff(channels, prepend=-1))
    require(np.array_equal(channels[starts], range(len(starts))), "the transfers are not sorted by channel")
    exponents = np.ceil(np.logaddexp2.reduceat(sizes, starts) - 0.01).astype(np.int64)
    weights = Limbs.of(transfers.coefficients, len(core.limbs), scales - exponents[channels])
    inherited = np.add.reduceat(weights.reshape(-1, 1, 1).spectral_norms() * error, starts) * gain

    order = _order(core.shape, [child.matrices.shape[0] for child in children], len(starts), len(channels))

    def in_order(limbs: Array) -> Array:
        return np.ascontiguousarray(limbs.transpose(0, *(axis + 1 for axis in order), -1))

    is_own_bra, core = bra is core, core.rearranged(in_order)
    bra = core if bra is None or is_own_bra else bra.rearranged(in_order)
    prefixes, steps = np.zeros(len(channels), dtype=np.int64), []
    for axis in order[:-1]:  # a prefix numbers a distinct choice of channels of the children so far
        size = children[axis].matrices.shape[0]
        pairs, prefixes = np.unique(prefixes * size + picks[:, axis], return_inverse=True)
        steps.append((_taken(children[axis].matrices, pairs % size), pairs // size))
    mixers = _mixers(children[order[-1]].matrices, picks[:, order[-1]], prefixes, weights, channels, core)
    columns, rank = bra.reshape(-1, bra.shape[-1]), bra.shape[-1]
    width = max(_BLOCK // (columns.shape[0] * (len(starts) + prefixes.max())), 4)
    blocks = []
    for first in range(0, core.shape[-1], width):
        images = Limbs(core.limbs[..., first : first + width], core.radius).reshape(1, -1)
        for matrices, sources in steps:
            images = _applied(matrices, images if images.shape[0] == 1 else _taken(images, sources))
        images = _joined([_mixed(matrix, _taken(images, used), bra.shape[-2]) for matrix, used in mixers], 0)
        blocks.append((images.reshape(-1, columns.shape[0]) @ columns).reshape(len(starts), -1, rank))
    return _rescaled(_joined(blocks, 1), exponents, inherited)


def _order(shape: Sequence[int], bonds: Sequence[int], outputs: int, entries: int) -> list[int]:
    """Return the children, with that one last into whose matrices the coefficients are mixed most cheaply."""
    size = math.prod(shape)

    def work(last: int) -> int:
        prefixes, rank = min(math.prod(bonds) // bonds[last], entries), shape[last]
        blocks = min(outputs * prefixes, entries)
        return prefixes * size * (sum(shape[:-1]) - rank) + blocks * rank * (size + rank * bonds[last])

    last = min(reversed(range(len(bonds))), key=work)
    return [*(axis for axis in range(len(bonds)) if axis != last), last]


def _log_size(coefficient: arb) -> float:
    mantissa, exponent = coefficient.abs_upper().man_exp()
    return math.log2(int(mantissa) or 1) + int(exponent)


def _taken(limbs: Limbs, indices: Array) -> Limbs:
    """Return some entries along the first axis; a run of them is not copied."""
    if indices.tolist() == list(range(indices[0], indices[-1] + 1)):
        return limbs.rearranged(lambda array: array[:, indices[0] : indices[-1] + 1])
    return limbs.rearranged(lambda array: array.take(indices, 1))


def _joined(parts: Sequence[Limbs], axis: int) -> Limbs:
    if len(parts) == 1:
        return parts[0]
    return Limbs(np.concatenate([part.limbs for part in parts], axis + 1), max(part.radius for part in parts))


def _applied(matrices: Limbs, images: Limbs) -> Limbs:
    """Apply a child's matrices to the leading axis of the images, which then moves to the end."""
    images = images.reshape(images.shape[0], matrices.shape[-1], -1)
    return (images.transposed() @ matrices.transposed()).reshape(matrices.shape[0], -1)


def _mixers(
    matrices: Limbs, picks: Array, prefixes: Array, weights: Limbs, channels: Array, core: Limbs
) -> list[tuple[Limbs, Array]]:
    """Return Σ weight · matrices[pick] as a block for each channel and prefix, for some channels at a time.

    Each array comes with the prefixes that it uses, and has the shape (channels · bra's rank, prefixes · rank).
    """
    count, (_, height, rank) = len(core.limbs), matrices.shape
    total, outputs = prefixes.max() + 1, channels[-1] + 1
    pairs, rows = np.unique(channels * total + prefixes, return_inverse=True)
    table = np.zeros((count, len(pairs), matrices.shape[0]))
    require(np.bincount(rows * matrices.shape[0] + picks).max() == 1, "a transfer occurs twice")
    table[:, rows, picks] = weights.limbs
    blocks = (Limbs(table, weights.radius) @ matrices.reshape(-1, height * rank)).reshape(-1, height, rank)

    def gathered(first: int, stop: int) -> tuple[Limbs, Array]:
        chosen = slice(*np.searchsorted(pairs, [first * total, stop * total]))
        used, columns = np.unique(pairs[chosen] % total, return_inverse=True)
        dense = np.zeros((count, stop - first, len(used), height, rank))
        dense[:, pairs[chosen] // total - first, columns] = blocks.limbs[:, chosen]
        return Limbs(dense.swapaxes(2, 3), blocks.radius).reshape(-1, len(used) * rank), used

    work = rank * math.prod(core.shape)  # of one block; n channels take n times the blocks that they use
    step = max(math.isqrt(_ONE_PRODUCT * outputs // (4 * work * len(pairs))), 1)
    step = outputs if outputs * total * work <= _ONE_PRODUCT else step
    return [gathered(first, min(first + step, outputs)) for first in range(0, outputs, step)]


def _mixed(blocks: Limbs, images: Limbs, rank: int) -> Limbs:
    """Return the blocks times the images, with shape (channels, rest, rank)."""
    product = images.reshape(blocks.shape[1], -1).transposed() @ blocks.transposed()
    return product.reshape(product.shape[0], -1, rank).rearranged(lambda limbs: limbs.swapaxes(1, 2))


def _rescaled(product: Limbs, exponents: Array, inherited: Array) -> _Message:
    """Return the message, with norms near 1, from its transposed matrices one below the other."""
    product = product.reshape(len(exponents), -1, product.shape[-1]).transposed()
    errors = (inherited + max(product.shape[1:]) * product.radius) * SLACK
    norms = (product.spectral_norms() + errors * product.unit) * SLACK
    shifts = np.clip(-np.frexp(0.99 * norms)[1], 0, 30)
    matrices = product.midpoints_scaled(shifts[:, None, None])
    return _Message(matrices, exponents - shifts, np.ldexp(errors, shifts), np.ldexp(norms, shifts))
