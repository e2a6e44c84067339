"""Symbolic-exact tensor algebra: exact integrals, any precision, proved eigenvalue bounds."""

from exacttensor.lazy import exports

__getattr__, __dir__, __all__ = exports(
    __name__,
    {
        "CPFunction": "functions.cp",
        "CPTensor": "tensors.cp",
        "rayleigh_quotient": "eigen.cp_quotient",
        "DimensionTree": "tensors.tree",
        "Operator": "operators.operator",
        "Loss": "optimize.losses.loss",
        "Problem": "operators.problem.problem",
        "TreeTensor": "tensors.tree_tensor",
        "TreeFunction": "functions.tree",
        "fit_cp": "tensors.cp_fit",
        "cross": "tensors.black_box",
        "integrate": "functions.black_box.integrate",
        "approximate": "functions.black_box.approximate",
        "diagnose": "experiments.precision.diagnose",
        "digits_needed": "experiments.precision.diagnose",
        "Diagnosis": "experiments.precision.diagnosis",
        "study": "experiments.precision.study",
        "Study": "experiments.precision.findings",
        "reproduce": "experiments.catalogue",
        "load": "loading",
        "verify": "verifying",
        "Certificate": "certify.certificate",
        "evolve": "evolution.evolve",
        "Motion": "evolution.motion",
        "solve": "eigen.solve",
        "solve_linear": "linear.solve",
        "LinearSolution": "linear.solution",
        "EigenResult": "eigen.result",
    },
)
