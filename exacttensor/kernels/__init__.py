"""All compiled code. Importing one of these modules loads numba."""
