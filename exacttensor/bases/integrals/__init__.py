"""The integrals of a weight against two basis functions, in closed form or as rigorous balls."""
