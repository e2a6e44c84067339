"""Where derived data and downloads are kept."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """Return the folder in `EXACTTENSOR_CACHE`, or the user's cache folder. It may not exist yet."""
    return Path(
        os.environ.get("EXACTTENSOR_CACHE")
        or platformdirs.user_cache_path("exacttensor", appauthor=False, opinion=False)
    )
