"""Bases of one variable: symbolic forms, stable evaluation and exact matrices."""

from exacttensor.lazy import exports

__getattr__, __dir__, __all__ = exports(
    __name__,
    {
        **dict.fromkeys(("Legendre", "DirichletLegendre", "NeumannLegendre"), "legendre"),
        **dict.fromkeys(("Laguerre", "DirichletLaguerre", "NeumannLaguerre"), "laguerre"),
        **dict.fromkeys(("Fourier", "Sine", "Cosine"), "fourier"),
        **dict.fromkeys(("PiecewiseLegendre", "PiecewiseC0", "PiecewiseC1"), "piecewise"),
        "Basis": "basis",
        **dict.fromkeys(("Chebyshev", "ChebyshevU"), "chebyshev"),
        **dict.fromkeys(("Jacobi", "Gegenbauer"), "jacobi"),
        "EndPowers": "end_powers",
        "ExactTensor": "exact.symmetric",
        "GeneralisedLaguerre": "laguerre",
        "CustomBasis": "custom",
        "ExactMatrix": "exact.matrix",
        "Hermite": "hermite",
        "Indicator": "indicator",
        "Interval": "interval",
        "Multiwavelet": "multiwavelet",
        **dict.fromkeys(("make_basis", "families"), "catalogue"),
    },
)
