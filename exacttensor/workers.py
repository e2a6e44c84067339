"""Running independent tasks on processes, an executor or a Dask cluster. A lost worker costs time, not results."""

import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import ExitStack, contextmanager
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from exacttensor.checks import whole
from exacttensor.errors import InputError, WorkerError

MAX_WORKERS = 1024
MAX_LOSSES = 3
"""Pools that may break in a row with no task finished, which suggests that the task itself kills them."""
CONNECT_SECONDS: float = 10
"""How long a Dask scheduler may be out of reach, or without a worker."""

Key = TypeVar("Key")
Result = TypeVar("Result")


class Workers:
    """Where tasks run: on `executor`, or in this process if that is None.

    An executor that breaks is replaced by local processes, which run the lost tasks again. `check` is called
    while no task ends, and raises if none ever will.
    """

    def __init__(self, executor: Executor | None = None, check: Callable[[], None] = lambda: None) -> None:
        self.executor, self._check = executor, check
        self._processes = 1
        self._pools = ExitStack()

    def use_processes(self, count: int) -> None:
        """Run the tasks on new local processes. Unlike multiprocessing's, they do not run the user's script."""
        import loky

        pool = loky.ProcessPoolExecutor(count, initializer=_end_with_parent, initargs=(os.getpid(),))
        self._pools.callback(pool.shutdown, kill_workers=True)
        self.executor, self._processes = pool, count

    def close(self) -> None:
        """Stop the processes that were started here."""
        self._pools.close()

    def run(
        self, function: Callable[[Any], Result], tasks: Mapping[Key, Any]
    ) -> Generator[tuple[Key, Result], None, None]:
        """Yield each task's key and `function(task)`, in the order in which they end."""
        if self.executor is None:
            yield from ((key, function(task)) for key, task in tasks.items())
            return
        waiting, losses = dict(tasks), 0
        while waiting:
            try:
                for key, result in self._as_they_end(self.executor, function, waiting):
                    del waiting[key]
                    losses = 0
                    yield key, result
            except BrokenExecutor as error:
                losses += 1
                if losses > MAX_LOSSES:
                    raise WorkerError(
                        f"a worker was killed {losses} times in a row; it may have run out of memory"
                    ) from error
                self.use_processes(self._processes)

    def _as_they_end(
        self, executor: Executor, function: Callable[[Any], Result], tasks: Mapping[Key, Any]
    ) -> Iterator[tuple[Key, Result]]:
        futures: dict[Future[Result], Key] = {}
        ended: SimpleQueue[Future[Result]] = SimpleQueue()
        try:
            for key, task in tasks.items():
                futures[future := executor.submit(function, task)] = key
                future.add_done_callback(ended.put)
            while futures:
                try:
                    future = ended.get(timeout=CONNECT_SECONDS / 10)
                except Empty:
                    self._check()
                    continue
                if future.cancelled():
                    raise WorkerError("the executor cancelled its tasks; has its scheduler stopped?")
                yield futures.pop(future), future.result()
        finally:
            for future in futures:
                future.cancel()


@contextmanager
def choose_workers(
    processes: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    tasks: int = MAX_WORKERS,
) -> Iterator[Workers]:
    """Yield `executor`, the Dask cluster at `scheduler`, or local processes: by default, one for each core.

    No more processes start than there are `tasks`, and a single one is this process.
    """
    if sum(choice is not None for choice in (processes, executor, scheduler)) > 1:
        raise InputError("give only one of workers, executor and scheduler")
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            "executor must be a concurrent.futures.Executor, such as a Dask client's get_executor(), "
            f"not {type(executor).__name__}"
        )
    with ExitStack() as stack:
        workers = Workers(executor) if scheduler is None else stack.enter_context(_dask_cluster(scheduler))
        stack.callback(workers.close)
        if workers.executor is None:
            count = _cores() if processes is None else whole(processes, "workers", 1, MAX_WORKERS)
            if min(count, tasks) > 1:
                workers.use_processes(min(count, tasks))
        yield workers


def _cores() -> int:
    import loky

    return loky.cpu_count()


def _end_with_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, which stops its workers, and do not wait for ever once it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _dask_cluster(address: str) -> Iterator[Workers]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install 'exacttensor[dask]'") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    last_seen = time.monotonic()

    def check() -> None:
        nonlocal last_seen
        if client.status != "running":
            raise WorkerError(f"the Dask scheduler at {address} has stopped")
        if client.nthreads():
            last_seen = time.monotonic()
        elif time.monotonic() - last_seen > CONNECT_SECONDS:
            raise WorkerError(f"the Dask scheduler at {address} has had no worker for {CONNECT_SECONDS:g} s")

    with client:
        try:
            yield Workers(client.get_executor(pure=False), check)
        except KilledWorker as error:
            raise WorkerError(
                "a task killed each Dask worker that ran it; it may need more memory"
            ) from error
        except Exception as error:
            if client.status == "running" and not isinstance(error, ConnectionError):
                raise
            raise WorkerError(f"the Dask scheduler at {address} has stopped") from error
