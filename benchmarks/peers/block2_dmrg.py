"""block2's one-site DMRG on coupled oscillators. Arguments: a JSON file, the size, the rank, a first threshold.

The file gives H = Σ frequency·(n + ½) + Σ c·xᵢxⱼ. The time covers the operator, the start and four passes.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import block2
import numpy as np
from pyblock2.algebra.io import MPSTools
from pyblock2.driver.core import DMRGDriver, MPOAlgorithmTypes, SymmetryTypes

PASSES = 4


def operator(driver, frequencies, couplings, size):
    count, lowering = len(frequencies), np.diag(np.sqrt(np.arange(1, size) / 2), 1)
    local = {"": np.eye(size), "H": np.diag(np.arange(size) + 0.5), "X": lowering + lowering.T}
    sites = [[(driver.bw.SX(0, 0, 0), size)]] * count
    driver.initialize_system(n_sites=count, n_elec=0, spin=0)
    driver.ghamil = driver.get_custom_hamiltonian(sites, [local] * count, orb_dependent_ops="")
    builder = driver.expr_builder()
    builder.add_term("H", list(range(count)), frequencies)
    builder.add_term("XX", [site for *pair, _ in couplings for site in pair], [c for *_, c in couplings])
    return driver.get_mpo(
        builder.finalize(adjust_order=False), algo_type=MPOAlgorithmTypes.FastSVD, add_ident=False
    )


def low_start(driver, size, rank):
    """Return a random state that favours the low functions, which saves the peer several passes."""
    state, damping = (
        MPSTools.from_block2(driver.get_random_mps("random", bond_dim=rank, dot=1)),
        0.1 ** np.arange(size),
    )
    for core in state.tensors:
        block = core.blocks[0]
        block.reduced = block.reduced * (damping if core is state.tensors[-1] else damping[:, None])
    state.canonicalize(0)
    return driver.adjust_mps(MPSTools.to_block2(state, driver.basis, center=0, tag="state"), dot=1)[0]


model, size, rank = json.loads(Path(sys.argv[1]).read_text()), int(sys.argv[2]), int(sys.argv[3])
with tempfile.TemporaryDirectory() as scratch:
    began = time.process_time()
    options = {"n_threads": 1, "stack_mem": 1 << 28, "seq_type": "Nothing", "fp_codec_cutoff": 0}
    driver = DMRGDriver(scratch=scratch, symm_type=SymmetryTypes.SZ, **options)
    block2.Random.rand_seed(1)
    energy = driver.dmrg(
        operator(driver, model["frequencies"], model["couplings"], size),
        low_start(driver, size, rank),
        n_sweeps=PASSES,
        bond_dims=[rank],
        thrds=np.geomspace(float(sys.argv[4]), 1e-14, PASSES).tolist(),
        decomp_type="PureSVD",  # three times as fast here as the default, through the density matrix
        noises=[0],
        tol=0,
        cutoff=0,
        store_wfn_spectra=False,
    )
    seconds = time.process_time() - began
print(json.dumps({"seconds": seconds, "value": float(energy)}))
