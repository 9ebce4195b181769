"""Where a search's work runs: this process, the local cores, or a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, as_completed
from contextlib import contextmanager
from typing import TypeVar

from lightloom.base.errors import CheckError, InputError
from lightloom.base.extras import require_extra

Task = TypeVar("Task")
Result = TypeVar("Result")


def finished(
    work: Callable[[Task], Result],
    tasks: Sequence[Task],
    workers: int | None,
    scheduler: str | None,
    repair: str,
) -> Iterator[tuple[Task, Result]]:
    """Each task with its result, in the order in which they finish. `repair` is for when workers die."""
    if not tasks or (not scheduler and (workers == 1 or len(tasks) == 1)):
        yield from ((task, work(task)) for task in tasks)
        return
    with _dask(scheduler, repair) if scheduler else _local(workers, len(tasks)) as executor:
        futures = {executor.submit(work, task): task for task in tasks}
        try:
            yield from ((futures[future], future.result()) for future in as_completed(futures))
        except (BrokenExecutor, CancelledError):
            raise CheckError(f"The workers stopped, perhaps for lack of memory. {repair}") from None


@contextmanager
def _local(workers: int | None, tasks: int) -> Iterator[Executor]:
    import loky  # unlike multiprocessing, it needs no __main__ guard in the caller's script

    quiet = {"TQDM_DISABLE": "1", "OPENBLAS_NUM_THREADS": "1"}
    # With a time-out, workers end by themselves if this process is killed.
    executor = loky.ProcessPoolExecutor(min(workers or loky.cpu_count(), tasks), timeout=10, env=quiet)
    try:
        yield executor
        executor.shutdown()  # Workers that end by themselves leave no semaphore behind.
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def _dask(address: str, repair: str) -> Iterator[Executor]:
    require_extra("--scheduler", "cluster", "distributed")
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {address}: {str(error).splitlines()[0]}. Check the address.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=60)
            yield client.get_executor(pure=False)
        except TimeoutError:
            raise InputError(f"--scheduler {address}: no worker joined within 60 s. Start one.") from None
        except KilledWorker:
            raise CheckError(f"One task stopped several workers in turn. {repair}") from None
