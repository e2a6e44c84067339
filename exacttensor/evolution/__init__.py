"""Time evolution: i ∂u/∂t = Hu, and ∂u/∂t = −Hu for heat and imaginary time."""
