"""The parts of `TreeDensity`: its variables, its losses, and the distribution that a fit returns."""
