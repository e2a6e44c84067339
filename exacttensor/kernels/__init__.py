"""All compiled code. Callers import a kernel on first use, since that loads numba."""
