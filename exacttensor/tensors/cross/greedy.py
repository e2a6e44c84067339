"""Greedy cross interpolation on a dimension tree.

This is Dolgov and Savostyanov's method for trains, on any tree. Each edge sees a part of a matrix: its rows and
columns are the combinations of multi-indices that the two nodes hold (see `skeleton.py`). It searches them for the
entry that its interpolant misses most, and takes that as a pivot, which its neighbours then see. A leaf is an edge
like any other, so a variable of size n costs n · rank calls, not n · rank².
"""

import math
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from exacttensor.arithmetic import Array, Floating
from exacttensor.tensors.cross.importance import norms, weigh_spares
from exacttensor.tensors.cross.pivots import Pivots, log_sizes
from exacttensor.tensors.cross.skeleton import Leg, Lines, Node
from exacttensor.tensors.limits import check_entries
from exacttensor.tensors.tree import DimensionTree

Entries: TypeAlias = Callable[[Array], Array]
"""Maps (n, d) multi-indices to n values."""

ASCENT_CALLS = 16
GROWTH = 4
"""A pivot may be this many times smaller than the largest error in its row or column."""
REWEIGH = 1.3
"""The weights are computed again when the number of pivots has grown by this factor."""
PATIENCE = 5
"""Sweeps in a row that may lead nowhere."""
NOISE = 10_000
"""The most units in the last place by which a function and its interpolation are taken to magnify rounding."""
ROUNDINGS = 8
"""The errors of a function's values are taken to be this many units in the last place."""


def fibres(point: Array, variables: Array, lengths: Sequence[int]) -> Array:
    """Return the multi-indices on the fibres through a point along some variables, one fibre after another."""
    indices = np.tile(point, (sum(lengths), 1))
    indices[np.arange(len(indices)), np.repeat(variables, lengths)] = np.concatenate(
        list(map(np.arange, lengths))
    )
    return indices


@dataclass(eq=False)
class _Edge:
    """`ends` are the lower and the upper node, each with its axis.

    `log_error` is the weighted error that the last search left, when the nodes had the shapes `seen`.
    """

    ends: tuple[tuple[Node, int], tuple[Node, int]]
    pivots: Pivots
    log_error: float = math.inf
    seen: Any = None
    suspects: list[tuple[Array, Array]] = field(default_factory=list)
    """The rows and columns of included points, which each search tries."""

    @property
    def legs(self) -> list[Leg]:
        """The list of columns, which the lower node holds, and the list of rows."""
        return [node.legs[axis] for node, axis in self.ends]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [node.values.shape for node, _ in self.ends]


class GreedyCross:
    """An interpolant of `entries` that grows by pivots. Call it outside the context of the arithmetic.

    `log_weights[variable]` has one number for each index, by which an error there is multiplied in the norm.
    The first pivot is found by an ascent from the best of `starts` (n, d). `noise` is the deviation of the noise in
    a value.
    """

    def __init__(
        self,
        entries: Entries,
        tree: DimensionTree,
        log_weights: Sequence[Array],
        starts: Array,
        arithmetic: Floating,
        rng: np.random.Generator,
        max_rank: int,
        noise: float = 0.0,
    ) -> None:
        self.entries, self.tree, self.arithmetic, self.rng = entries, tree, arithmetic, rng
        self.max_rank, self.noise = max_rank, noise
        self.threshold = math.inf
        """That of the last `grow`."""
        self.added = 0
        """The number of pivots taken so far."""
        self._variables = [Leg(weights, variable) for variable, weights in enumerate(log_weights)]
        self._epsilon = ROUNDINGS * float(arithmetic.epsilon)
        self._connect()
        first, second = self.ascend(starts)
        self._place(first)
        (value,) = entries(first[None])
        self.log_norm = 0.0 if arithmetic.sign(value) else -math.inf
        """Of the weighted interpolant, when the weights were last computed."""
        if self.log_norm == 0:
            with arithmetic.context():
                pivots = Pivots.none(arithmetic).bordered(
                    arithmetic.zeros(0), arithmetic.zeros(0), value, value
                )
            for edge in self._edges.values():
                edge.pivots = pivots
                for leg in edge.legs:
                    leg.pivots = (0,)
        self.include(second[None])

    def _connect(self) -> None:
        """Make the nodes and edges. A root with two children is no node: they share one edge."""
        tree, arithmetic = self.tree, self.arithmetic
        tops = tree.children[tree.root]
        top = tops[1] if len(tops) == 2 else tree.root
        self._nodes: list[Node] = []
        for node, variable in enumerate(tree.variable[: top + 1]):
            legs = [Leg() for _ in range(len(tree.children[node]) + (node != tree.root))]
            legs = legs if variable is None else [self._variables[variable], *legs]
            self._nodes.append(Node(legs, arithmetic.zeros([0] * len(legs)), tree.dimension))
        self._edges: dict[int, _Edge] = {}
        for node, parent in enumerate(tree.parent[:top]):
            lower, upper = self._nodes[node], self._nodes[min(parent, top)]
            axis = tree.children[parent].index(node) if parent <= top else len(upper.legs) - 1
            self._edges[node] = _Edge(((lower, len(lower.legs) - 1), (upper, axis)), Pivots.none(arithmetic))

    def ascend(self, starts: Array) -> tuple[Array, Array]:
        """Return the index of a large entry, and another that differs from it in every variable."""

        def largest(points: Array, variables: Iterable[int]) -> Array:
            weights = sum(self._variables[v].log_weights[points[:, v]] for v in variables)
            return points[(log_sizes(self.entries(points), self.arithmetic) + weights).argmax()]

        best = largest(starts, range(starts.shape[1])).astype(np.intp)
        other = best.copy()
        # Many variables move in a few groups, since each call of the function may cost as much as d points.
        for group in np.array_split(np.arange(len(best)), min(len(best), ASCENT_CALLS)):
            lengths = [len(self._variables[variable]) for variable in group]
            values = self.entries(fibres(best, group, lengths))
            along = np.split(log_sizes(values, self.arithmetic), np.cumsum(lengths)[:-1])
            along = [sizes + self._variables[v].log_weights for v, sizes in zip(group, along, strict=True)]
            moves = np.tile(best, (len(group) + 1, 1))  # each row makes one move more than the row before
            for place, (variable, sizes) in enumerate(zip(group, along, strict=True)):
                moves[place + 1 :, variable] = sizes.argmax()
            best = largest(moves, group)
            for variable, sizes in zip(group, along, strict=True):
                # Adding Gumbel's noise to logarithms draws an index with a chance in proportion to its size.
                drawn = np.argsort(sizes + self.rng.gumbel(size=len(sizes)))[::-1]
                other[variable] = next((index for index in drawn if index != best[variable]), 0)
        return best, other

    def _place(self, point: Array) -> None:
        leaves = np.array(self.tree.leaf)
        for node, edge in self._edges.items():
            below = (self.tree.first[node] <= leaves) & (leaves <= node)
            for leg, side in zip(edge.legs, (~below, below), strict=True):
                leg.place(point * side, 0.0)
            edge.suspects.append((point * below, point * ~below))

    def include(self, points: Array) -> None:
        """Add the parts of (n, d) multi-indices to every list, so that the edges see the errors near them."""
        for edge in self._edges.values():
            edge.suspects = []
            for node, axis in edge.ends:
                node.keep_spares(axis, 1)
        for point in points:
            self._place(point)
        self._fill()
        self._weigh()

    def interpolate_at(self, point: Array) -> None:
        """Make a multi-index a pivot of every edge that misses it.

        A peak apart from all others needs this: the edges cannot take it one by one, as each sees it only through
        the pivots of its neighbours.
        """
        self.include(point[None])
        values = self.entries(point[None])
        with self.arithmetic.context(), np.errstate(divide="ignore"):
            for edge in self._edges.values():
                sides = [node.lines(axis) for node, axis in edge.ends]
                at = list(map(Lines.find, sides, edge.suspects[0]))
                interpolated = edge.pivots.interpolate(sides[0].values[at[:1]], sides[1].values[at[1:]])
                (residual,), (size,) = self._errors(values, interpolated, np.zeros(1))
                if size > -math.inf:
                    self._consider(
                        edge, sides, at, values[0], residual, self.log_norm + math.log(self._epsilon)
                    )
        self._fill()
        self._weigh()

    def extend(self, log_weights: Sequence[Array]) -> None:
        """Give the variables new weights, and more indices after those that they have."""
        for leg, weights in zip(self._variables, log_weights, strict=True):
            leg.log_weights = weights
        self._fill()
        self._weigh()

    def _weigh(self) -> None:
        """Compute the weights of all listed multi-indices, up the tree and down again; see `importance.py`."""
        self._weighed, edges, to_float = self.added, list(self._edges.values()), self.arithmetic.to_float
        if not all(len(edge.pivots) for edge in edges):
            return
        for side, edge in [*((0, edge) for edge in edges), *((1, edge) for edge in reversed(edges))]:
            (node, axis), leg = edge.ends[side], edge.legs[1 - side]
            lines = np.moveaxis(node.at_pivots(), axis, -1)
            with self.arithmetic.context():
                functions = edge.pivots.coefficients(side, lines.reshape(-1, lines.shape[-1]))
            others = node.legs[:axis] + node.legs[axis + 1 :]
            leg.log_weights[list(leg.pivots)], leg.cosines = norms(
                to_float(functions).reshape(lines.shape), others
            )
            edge.seen = None
        for node in self._nodes:
            sizes = log_sizes(node.values, self.arithmetic)
            for axis, leg in enumerate(node.legs):
                if leg.variable is None and len(leg) > len(leg.pivots):
                    weigh_spares(node, axis, sizes)
        top = to_float(self._nodes[-1].at_pivots())
        self.log_norm = float(norms(top[..., None], self._nodes[-1].legs)[0][0]) if top.any() else -math.inf

    def _fill(self) -> None:
        """Evaluate what the nodes lack since their legs grew, and remember that state for `cores`."""
        grown = [node for node in self._nodes if node.shape != node.values.shape]
        check_entries(sum(math.prod(node.shape) for node in grown), self.arithmetic, "the cores of the cross")
        # The multi-indices take d times the room of the entries, so only so many are formed at once.
        requests: dict[Node, Array] = {}
        for node in grown:
            requests[node] = node.missing()
            if node is grown[-1] or sum(one.size for one in requests.values()) > 2**24:
                for one, fresh in zip(requests, self._together(list(requests.values())), strict=True):
                    one.complete(fresh)
                requests = {}
        self._complete = (
            [
                (node.values, [None if leg.variable is not None else leg.pivots for leg in node.legs])
                for node in self._nodes
            ],
            [edge.pivots for edge in self._edges.values()],
        )

    def _together(self, requests: Sequence[Array]) -> list[Array]:
        """Return the entries for several requests, from one call."""
        if not requests:
            return []
        values, ends = self.entries(np.concatenate(requests)), np.cumsum(list(map(len, requests))).tolist()
        return [values[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    @property
    def rank(self) -> int:
        """The largest number of pivots on an edge."""
        return max((len(edge.pivots) for edge in self._edges.values()), default=1)

    @property
    def total_rank(self) -> int:
        return sum(len(edge.pivots) for edge in self._edges.values())

    @property
    def error(self) -> float:
        """The largest error that an edge has seen and left, over the norm; both are weighted."""
        worst = max((edge.log_error for edge in self._edges.values()), default=-math.inf)
        return math.exp(min(worst - self.log_norm, 0)) if worst > -math.inf else 0.0

    def grow(self, threshold: float) -> None:
        """Take pivots until no edge sees an `error` above `threshold`, or more of them lead nowhere.

        That is so when they are only exchanged, or when an error near the precision stays: it is noise.
        """
        self.threshold, lowest, most, idle = threshold, math.inf, 0, 0
        while idle < PATIENCE and self._sweep(threshold):
            count = self.total_rank
            has_grown = count > most and self.error > NOISE * float(self.arithmetic.epsilon)
            idle = 0 if has_grown or self.error < lowest / 2 else idle + 1
            lowest, most = lowest if idle else min(lowest, self.error), max(most, count)

    def _sweep(self, threshold: float) -> bool:
        """Let each edge take one pivot, and say whether more may follow.

        The searches advance together, so that the function gets few and large batches.
        """
        least, added = self.log_norm + math.log(threshold), self.added
        searches = [
            self._search(edge, least)
            for edge in self._edges.values()
            if edge.seen != edge.shapes or (edge.log_error > least and len(edge.pivots) < self.max_rank)
        ]
        answers: Sequence[Any] = [None] * len(searches)
        while searches:
            with self.arithmetic.context(), np.errstate(divide="ignore"):
                requests = [search.send(answer) for search, answer in zip(searches, answers, strict=True)]
            searches = [search for search, one in zip(searches, requests, strict=True) if one is not None]
            answers = self._together([one for one in requests if one is not None])
        self._fill()
        # An error just above the threshold leaves none behind it that is worth another sweep.
        goes_on = self.added > added and self.error > GROWTH * threshold
        if self.added > self._weighed * REWEIGH:
            self._weigh()
            return True
        return goes_on

    def _errors(self, values: Array, interpolated: Array, log_weights: Array) -> tuple[Array, Array]:
        """Return residuals, and the logarithms of their weighted sizes where they stand out from rounding."""
        residuals = self.arithmetic.settle(values - interpolated)
        sizes, own = np.abs(self.arithmetic.to_float(residuals)), np.abs(self.arithmetic.to_float(values))
        return residuals, np.log(sizes * (sizes > self._epsilon * own)) + log_weights

    def _search(self, edge: _Edge, least: float) -> Generator[Array | None, Array, None]:
        """Search for a pivot: at random entries, and then along columns and rows in turn, as a rook moves.

        It yields the multi-indices whose entries it needs, and None when it has ended.
        """
        pivots, edge.seen = edge.pivots, edge.shapes
        sides = [node.lines(axis) for node, axis in edge.ends]
        count = 2 * len(pivots) + 8
        rows, columns = (
            self.rng.permutation(max(len(one.points), count))[:count] % len(one.points) for one in sides
        )
        for place, suspect in enumerate(edge.suspects[:8]):
            rows[place], columns[place] = map(Lines.find, sides, suspect)
        values = yield sides[0].points[rows] + sides[1].points[columns]
        interpolated = pivots.interpolate(sides[0].values[rows], sides[1].values[columns])
        sizes = self._errors(
            values, interpolated, sides[0].log_weights[rows] + sides[1].log_weights[columns]
        )[1]
        at, size = [rows[sizes.argmax()], columns[sizes.argmax()]], sizes.max()

        moving, at_rest, slack = int(len(sides[1].points) < len(sides[0].points)), 0, math.log(GROWTH)
        while at_rest < 2 and size > (least - slack if at_rest else -math.inf):
            line, fixed, place = sides[moving], sides[1 - moving], at[1 - moving]
            values = yield line.points + fixed.points[place]
            interpolated = self.arithmetic.matmul(
                line.values, pivots.coefficients(1 - moving, fixed.values[place])
            )
            residuals, sizes = self._errors(values, interpolated, line.log_weights + fixed.log_weights[place])
            at_rest = 1 if sizes.max() > size + slack else at_rest + 1
            here = at[moving] = sizes.argmax() if at_rest == 1 else at[moving]
            size, value, residual, moving = sizes[here], values[here], residuals[here], 1 - moving
        edge.log_error = size
        if size > least:
            self._consider(edge, sides, at, value, residual, least)
        yield None

    def _consider(
        self, edge: _Edge, sides: Sequence[Lines], at: Sequence[int], value: Any, residual: Any, least: float
    ) -> None:
        """Take an entry as a pivot if its error matters: as one more, or in place of a worse one."""
        to_float, old = self.arithmetic.to_float, edge.pivots
        row, column = (side.values[place] for side, place in zip(sides, at, strict=True))
        new = old.bordered(row, column, value, residual)
        of_columns, of_rows = (
            np.append(leg.log_weights[list(leg.pivots)], side.log_weights[place])
            for leg, side, place in zip(edge.legs, sides[::-1], at[::-1], strict=True)
        )
        y, x = (np.abs(to_float(factor[:, -1])) for factor in new.factors)
        growth = max(
            (np.log(y) - of_columns).max() + of_columns[-1], (np.log(x) - of_rows).max() + of_rows[-1]
        )
        # To first order, errors E in the bordered intersection change the residual by xᵀ E y.
        errors = np.hypot(self._epsilon * to_float(new.intersection), self.noise)
        is_noise = abs(float(residual)) <= np.hypot.reduce(errors * x[:, None] * y, axis=None)
        is_wanted, orders = len(old) < self.max_rank, None
        if is_wanted and growth > math.log(GROWTH):
            new, rows, columns = new.reordered(np.add.outer(of_rows, of_columns), least, errors)
            orders = columns, rows
            # Poor pivots magnify noise. An exchange helps if it raises the volume, which also bounds their number.
            gain = new.log_volume(of_rows[rows] + of_columns[columns] - least) - old.log_volume(
                of_rows[:-1] + of_columns[:-1] - least
            )
            is_noise = is_noise and (len(new) > len(old) or gain < 1)
        if is_noise:
            edge.log_error = -math.inf
        elif is_wanted:
            self.added += 1
            edge.pivots = new
            for leg, side, place in zip(edge.legs, sides[::-1], at[::-1], strict=True):
                leg.pivots += (leg.place(side.points[place], side.log_weights[place]),)
            for (node, axis), order in zip(edge.ends, orders or (), strict=False):
                node.keep_pivots(axis, order)

    def cores(self) -> list[Array]:
        """Return the cores of the interpolant as it was when the nodes were last complete.

        Each but the top one holds the functions that interpolate on its edge.
        """
        arithmetic, (nodes, pivots) = self.arithmetic, self._complete
        is_zero, cores = not all(map(len, pivots)), []
        for number, (core, selections) in enumerate(nodes):
            for axis, selection in enumerate(selections):
                core = core if selection is None else core.take([0] if is_zero else selection, axis)
            if is_zero:
                core = arithmetic.zeros(core.shape)
            elif number < len(pivots):
                with arithmetic.context():
                    core = (
                        pivots[number].coefficients(0, core.reshape(-1, core.shape[-1])).reshape(core.shape)
                    )
            cores.append(core)
        if len(cores) < len(self.tree):
            cores.append(arithmetic.eye(cores[-1].shape[-1]))
        return [*cores[:-1], cores[-1][..., None]]
