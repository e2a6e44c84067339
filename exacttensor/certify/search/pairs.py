"""A witness of overlapping pairs of variables (Anderson's bound).

With any numbers a and b, a term c·f·g is c·(f − a)(g − b) plus functions of one variable. So H = Σ hⱼ + Σ Wᵢⱼ.
Each hⱼ keeps a share of itself and hands the rest evenly to its pairs, each of which is a `Cluster`. With the mean
fields as a and b, the loss is of second order in the coupling, where Young's inequality loses the first.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import sympy

from exacttensor.bases.basis import Basis
from exacttensor.certify.check.continuum import limits_at_infinity
from exacttensor.certify.check.hamiltonian import Form, Hamiltonian, summands
from exacttensor.certify.check.pieces import Cluster
from exacttensor.certify.check.splitting import Splitting, remainder
from exacttensor.certify.check.sturm_liouville import SturmLiouville
from exacttensor.certify.check.witness import Best, Witness
from exacttensor.certify.search.boxes import box_witnesses, reach
from exacttensor.certify.search.families import separable_witness
from exacttensor.certify.search.one_variable import GAP_DIGITS
from exacttensor.certify.search.trial_functions import float_spectrum
from exacttensor.certify.search.young import moments, replacements
from exacttensor.operators.problem.problem import Term

MAX_PAIRS = 50
"""The most distinct pairs that are bounded."""
_KEPT = sympy.Rational(2, 5)  # which gives a chain the widest gap for the energy that it loses
_GRID = (1024, 150)


def pairs_witness(operator: Hamiltonian, bases: Sequence[Basis], count: int) -> Witness[Hamiltonian]:
    """Return a witness for the `count` lowest levels. Terms in more variables are taken away first."""
    if len(set(operator.parts)) > 2 * MAX_PAIRS:
        return Best()
    pieces = next(replacements(operator, bases, [term for term in operator.terms if len(term.factors) > 2]))
    operator = remainder(operator, pieces)
    pairs = [term for term in operator.terms if len(term.factors) == 2]
    means = [[moments(operator.parts[j], bases[j], f)[0] for j, f in term.factors] for term in pairs]
    fields = [_mean_field(term, *ab) for term, ab in zip(pairs, means, strict=True)]
    sites = operator.minus(map(Form, fields))
    couplings: dict[tuple[int, int], list[Term]] = defaultdict(list)
    for term, field in zip(pairs, fields, strict=True):
        (i, _), (j, _) = term.factors
        couplings[i, j] += [Term(c, tuple((int(k == j), f) for k, f in own)) for c, own in (term, *field)]
    degrees, clusters = Counter(j for pair in couplings for j in pair), []
    scaled = cache(
        lambda part, share: part.having(share * part.kinetic, sympy.expand_mul(share * part.potential))
    )
    for pair, terms in couplings.items():
        shares = [scaled(sites.parts[j], (1 - _KEPT) / degrees[j]) for j in pair]
        own = (term for n, share in enumerate(shares) for term in summands(share.potential, n))
        cluster = Cluster(pair, tuple(share.kinetic for share in shares), (*own, *terms), Best())
        clusters.append(
            (cluster, (cluster.own_operator(operator), *zip(shares, (bases[j] for j in pair), strict=True)))
        )
    if not 0 < len({key for _, key in clusters}) <= MAX_PAIRS:
        return Best()
    if any(limits_at_infinity(part)[0] == -np.inf for part in set(sites.parts)):
        return Best()
    lowest = cache(_lowest)
    bounded = tuple(replace(cluster, witness=lowest(*key)) for cluster, key in clusters)
    kept = separable_witness(remainder(operator, bounded), bases, count, GAP_DIGITS, 0)
    return Splitting(pieces, Splitting(bounded, kept))


def _mean_field(term: Term, a: sympy.Expr, b: sympy.Expr) -> list[Term]:
    """Return c·(f − a)(g − b) − c·f·g for a term c·f·g."""
    c, (first, second) = term
    return [Term(-c * b, (first,)), Term(-c * a, (second,)), Term(c * a * b, ())] if a or b else []


def _lowest(pair: Hamiltonian, *sites: tuple[SturmLiouville, Basis]) -> Witness[Hamiltonian]:
    """Return a witness for the lowest level of a pair."""
    spectra = [float_spectrum(*site) for site in sites]
    reaches = [
        reach(basis.orthonormal(), vectors[:, :1], 2)
        for (_, basis), (_, vectors) in zip(sites, spectra, strict=True)
    ]
    return next(box_witnesses(pair, reaches, [_GRID], sum(values[0] for values, _ in spectra), 2), Best())
