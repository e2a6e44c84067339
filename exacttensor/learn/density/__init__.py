"""The parts of `TreeDensity`: its variables, its tree, its mixtures, and their blend."""
