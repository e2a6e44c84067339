"""Running cells on an executor, and saving each as it ends so that a killed sweep resumes."""

import hashlib
import json
import multiprocessing
import os
import signal
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from importlib.metadata import version
from pathlib import Path

from exacttensor.errors import FileFormatError, InputError
from exacttensor.experiments.precision.cells import Cell, Outcome, run_cell
from exacttensor.optimize.progress import progress_bar
from exacttensor.storage import archive
from exacttensor.storage.atomic import check_writable
from exacttensor.storage.cache import cache_folder

KIND = "study-cell"
CONNECT_SECONDS = 10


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

    def _path(self, cell: Cell) -> Path:
        key = json.dumps([self._version, cell.to_record()])
        return self.folder / f"cell-{hashlib.sha256(key.encode()).hexdigest()[:32]}.npz"

    def load(self, cell: Cell) -> Outcome | None:
        """Return a saved outcome; a missing or damaged one is computed again."""
        path = self._path(cell)
        with suppress(OSError, FileFormatError), archive.reading(path):
            kind, record = archive.read(path)
            return Outcome(**record) if kind == KIND else None
        return None

    def save(self, cell: Cell, outcome: Outcome) -> None:
        if outcome.row["status"] != "failed":  # a failure may be the machine's, so it is tried again
            with self._writing():
                archive.write(self._path(cell), KIND, outcome._asdict(), durable=False)

    def finish(self, cells: Sequence[Cell]) -> None:
        for cell in () if self.is_kept else cells:
            with self._writing():
                self._path(cell).unlink()


def run_cells(
    cells: Sequence[Cell], executor: Executor | None, checkpoint: Checkpoint, progress: bool
) -> list[Outcome]:
    """Return the outcomes in the order of the cells. Without an executor they run in this process."""
    done = {place: outcome for place, cell in enumerate(cells) if (outcome := checkpoint.load(cell))}
    # The largest go first, so that no worker is left with one at the end.
    waiting = sorted(set(range(len(cells))) - set(done), key=lambda place: (-cells[place].size, place))
    finishing = closing(_as_they_end({place: cells[place] for place in waiting}, executor))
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


def _as_they_end(
    cells: dict[int, Cell], executor: Executor | None
) -> Generator[tuple[int, Outcome], None, None]:
    if executor is None:
        yield from ((place, run_cell(cell)) for place, cell in cells.items())
        return
    futures = {executor.submit(run_cell, cell): place for place, cell in cells.items()}
    try:
        for future in as_completed(futures):
            place, error = futures[future], future.exception()
            yield place, future.result() if error is None else cells[place].failure(error)
    finally:
        for future in futures:
            future.cancel()


@contextmanager
def local_processes(workers: int) -> Iterator[Executor | None]:
    """Yield a pool of processes, or None if one worker is asked for."""
    if workers == 1:
        yield None
        return
    with ProcessPoolExecutor(workers, initializer=_end_with_parent) as pool:
        yield pool


def _end_with_parent() -> None:
    """A worker would otherwise take the next cell after Ctrl-C, and wait for ever once its parent is killed."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def dask_cluster(address: str) -> Iterator[Executor]:
    """Yield the executor of the Dask scheduler at an address."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install 'exacttensor[dask]'") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        yield client.get_executor(pure=False)
