"""Writing a matplotlib figure to a file, in the format that its name ends in."""

from pathlib import Path
from typing import TYPE_CHECKING

from exacttensor.errors import InputError
from exacttensor.storage.atomic import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def check_format(path: Path) -> None:
    """Refuse a file name whose ending is no picture format, before any work is done."""
    from matplotlib.backend_bases import FigureCanvasBase

    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"cannot draw to {path}: end the name in .png, .svg or .pdf")


def save_figure(figure: "Figure", path: Path) -> None:
    """Write the figure atomically, and close it."""
    import matplotlib.pyplot as plt

    check_format(path)
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())
    plt.close(figure)
