"""Where a sweep's designs run: this process, the local cores, or a Dask cluster."""

from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, as_completed
from contextlib import contextmanager

from lightloom.base.errors import CheckError, InputError
from lightloom.base.extras import require_extra
from lightloom.study.sweep.point import Design, Figures, evaluate

_RESUME = "Finished points are kept: run the sweep again."


def evaluated(
    designs: Sequence[Design], workers: int | None, scheduler: str | None
) -> Iterator[tuple[Design, Figures]]:
    """Each design with its figures, in the order in which they finish."""
    if not designs or (not scheduler and (workers == 1 or len(designs) == 1)):
        yield from ((design, evaluate(design)) for design in designs)
        return
    with _dask(scheduler) if scheduler else _local(workers, len(designs)) as executor:
        futures = {executor.submit(evaluate, design): design for design in designs}
        try:
            yield from ((futures[future], future.result()) for future in as_completed(futures))
        except (BrokenExecutor, CancelledError):
            raise CheckError(f"sweep: its workers stopped, perhaps for lack of memory. {_RESUME}") from None


@contextmanager
def _local(workers: int | None, designs: int) -> Iterator[Executor]:
    import loky  # unlike multiprocessing, it needs no __main__ guard in the caller's script

    quiet = {"TQDM_DISABLE": "1", "OPENBLAS_NUM_THREADS": "1"}
    # With a time-out, workers end by themselves if this process is killed.
    executor = loky.ProcessPoolExecutor(min(workers or loky.cpu_count(), designs), timeout=10, env=quiet)
    try:
        yield executor
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def _dask(address: str) -> Iterator[Executor]:
    require_extra("sweep --scheduler", "cluster", "distributed")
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
            raise CheckError(f"sweep: one point stopped several workers in turn. {_RESUME}") from None
