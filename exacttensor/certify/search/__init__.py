"""Finding a witness. The search may be heuristic, and is not trusted."""
