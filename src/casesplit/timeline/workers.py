"""Running independent jobs on this machine's cores, or on a dask.distributed cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any, TypeVar

from casesplit.core.errors import InputError, quoted

Job = TypeVar("Job")
Answer = TypeVar("Answer")

CONNECT_SECONDS, WORKER_SECONDS = 10, 120


def on_cores(work: Callable[[Job], Answer], jobs: Sequence[Job], cores: int | None) -> Iterator[Answer]:
    """The answers, as they finish."""
    from joblib import Parallel, cpu_count, delayed

    pool = Parallel(max(min(cores or cpu_count(), len(jobs)), 1), return_as="generator_unordered", batch_size=1)
    yield from pool(delayed(work)(job) for job in jobs)


def on_cluster(work: Callable[[Job], Answer], jobs: Sequence[Job], scheduler: str) -> Iterator[Answer]:
    """The answers, as they finish. The scheduler gives a lost worker's jobs to the others."""
    try:
        import distributed
    except ImportError:
        raise InputError("a scheduler needs dask; install it with: pip install 'casesplit[cluster]'") from None
    dask: Any = distributed
    try:
        client = dask.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no scheduler answers at {quoted(scheduler)}; start one with dask scheduler, and give the address that "
            "it prints, such as tcp://127.0.0.1:8786"
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise InputError(f"the scheduler {quoted(scheduler)} has no worker; start one with dask worker") from None
        # Jobs are wrapped, since dask would otherwise look inside them for tasks of its own.
        futures = [client.submit(partial(work, job), pure=False) for job in jobs]
        try:
            for future in dask.as_completed(futures, loop=client.loop):
                yield future.result()
        except (CancelledError, dask.KilledWorker, ImportError, OSError) as error:
            raise InputError(
                f"the cluster at {quoted(scheduler)} did not finish ({type(error).__name__}); check that it is "
                "running, with casesplit on the scheduler and every worker, and run the grid again to resume"
            ) from error
