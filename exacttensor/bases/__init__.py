"""Bases of one variable: symbolic forms, stable evaluation and exact matrices."""

from exacttensor.lazy import exports

__getattr__, __dir__, __all__ = exports(
    __name__,
    {
        **dict.fromkeys(("Legendre", "DirichletLegendre", "NeumannLegendre"), "legendre"),
        **dict.fromkeys(("Laguerre", "DirichletLaguerre", "NeumannLaguerre"), "families.laguerre"),
        **dict.fromkeys(("Fourier", "Sine", "Cosine"), "families.fourier"),
        **dict.fromkeys(("PiecewiseLegendre", "PiecewiseC0", "PiecewiseC1"), "families.piecewise"),
        "Basis": "basis",
        **dict.fromkeys(("Chebyshev", "ChebyshevU"), "families.chebyshev"),
        **dict.fromkeys(("Jacobi", "Gegenbauer"), "families.jacobi"),
        "EndPowers": "families.end_powers",
        "ExactTensor": "exact.symmetric",
        "GeneralisedLaguerre": "families.laguerre",
        "CustomBasis": "families.custom",
        "ExactMatrix": "exact.matrix",
        "Hermite": "families.hermite",
        "Indicator": "families.indicator",
        "Interval": "interval",
        "Mapped": "families.mapped",
        "Multiwavelet": "families.multiwavelet",
        **dict.fromkeys(("make_basis", "known_families"), "catalogue"),
    },
)
