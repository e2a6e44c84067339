"""Draw the README's picture: `python examples/below_the_minimum.py docs/below-the-minimum.png`."""

import sys

import matplotlib.pyplot as plt

import exacttensor as et
from exacttensor.experiments.precision.plots import plot_errors, plot_history

if __name__ == "__main__":
    study = et.study(sizes=[10, 14, 18, 20, 22, 23, 24, 26, 28, 30], assemblies=["exact", "monomial"])
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
    plot_errors(study, left)
    plot_history(study, right)
    figure.savefig(sys.argv[1], dpi=90)
