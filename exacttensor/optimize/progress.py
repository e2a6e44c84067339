"""Progress bars."""

from exacttensor.progress import Advance, progress_bar

__all__ = ["Advance", "progress_bar"]
