"""Running cells on an executor, and saving each as it ends so that a killed sweep resumes."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from importlib.metadata import version
from pathlib import Path

from exacttensor.errors import FileFormatError
from exacttensor.experiments.precision.cells import CellOutcome, StudyCell, run_cell
from exacttensor.progress import progress_bar
from exacttensor.storage import archive
from exacttensor.storage.atomic import check_writable
from exacttensor.storage.cache import cache_folder
from exacttensor.workers import Workers

KIND = "study-cell"


class Checkpoint:
    """One file for each finished cell, named by a hash of all that decides it.

    A folder that the user names is kept. The default one, in the cache, is emptied of a sweep's cells once the
    sweep is complete, and only costs time if it cannot be written.
    """

    def __init__(self, folder: Path | None) -> None:
        self.is_kept = folder is not None
        self.folder = folder or cache_folder() / "study"
        self._version = version("exacttensor")
        with self._writing():
            self.folder.mkdir(parents=True, exist_ok=True)
            check_writable(self.folder / "cell.npz")

    def _writing(self) -> AbstractContextManager[None]:
        return nullcontext() if self.is_kept else suppress(OSError)

    def _path(self, cell: StudyCell) -> Path:
        key = json.dumps([self._version, cell.to_record()])
        return self.folder / f"cell-{hashlib.sha256(key.encode()).hexdigest()[:32]}.npz"

    def load(self, cell: StudyCell) -> CellOutcome | None:
        """Return a saved outcome; a missing or damaged one is computed again."""
        path = self._path(cell)
        with suppress(OSError, FileFormatError), archive.reading(path):
            kind, record = archive.read(path)
            return CellOutcome(**record) if kind == KIND else None
        return None

    def save(self, cell: StudyCell, outcome: CellOutcome) -> None:
        if outcome.row["status"] != "failed":  # a failure may be the machine's, so it is tried again
            with self._writing():
                archive.write(self._path(cell), KIND, outcome._asdict(), durable=False)

    def finish(self, cells: Sequence[StudyCell]) -> None:
        for cell in () if self.is_kept else cells:
            with self._writing():
                self._path(cell).unlink()


def run_cells(
    cells: Sequence[StudyCell], workers: Workers, checkpoint: Checkpoint, progress: bool
) -> list[CellOutcome]:
    """Return the outcomes in the order of the cells."""
    done = {place: outcome for place, cell in enumerate(cells) if (outcome := checkpoint.load(cell))}
    # The largest go first, so that no worker is left with one at the end.
    waiting = sorted(set(range(len(cells))) - set(done), key=lambda place: (-cells[place].size, place))
    finishing = closing(workers.run(run_cell, {place: cells[place] for place in waiting}))
    with progress_bar("study", len(cells), progress) as advance, finishing as outcomes:
        advance(steps=len(done))
        for place, outcome in outcomes:
            checkpoint.save(cells[place], outcome)
            done[place] = outcome
            advance()
    ordered = [done[place] for place in range(len(cells))]
    if all(outcome.row["status"] != "failed" for outcome in ordered):
        checkpoint.finish(cells)
    return ordered
