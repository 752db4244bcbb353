"""Running a grid's scenarios on this machine's cores or a dask cluster, and keeping each as it finishes."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
import scipy

from casesplit import __version__
from casesplit.calendar.simulate.tally import checked_seed
from casesplit.core import checks
from casesplit.core.errors import InputError, option, quoted
from casesplit.core.files import written
from casesplit.core.progress import Progress

Job = TypeVar("Job")
Answer = TypeVar("Answer")
CONNECT_SECONDS, WORKER_SECONDS = 10, 120
RESTART_SECONDS = 20  # time for dask to replace the last worker, which takes a few seconds
_POLL_SECONDS = 0.1
ScenarioResult: TypeAlias = Mapping[str, float]
MAX_JOBS = 1_024


def fingerprint(*inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]


@cache
def software() -> str:
    """Changes with the release, the simulator's code, and the libraries that draw the numbers."""
    package = Path(__file__).parents[2]
    files = (path for folder in ("accrual", "calendar") for path in (package / folder).rglob("*.py"))
    sources = sorted(path.read_text("utf-8") for path in files)
    return fingerprint(__version__, np.__version__, scipy.__version__, sources)


class Checkpoint:
    """Finished scenarios on disk, each named by all that its numbers depend on. With no folder, nothing is kept."""

    def __init__(self, folder: str | Path | None) -> None:
        self._folder = None if folder is None else Path(folder).expanduser()

    def load(self, key: str) -> Any:
        """None if it is absent or damaged, so that it is worked out again."""
        try:
            return self._folder and json.loads((self._folder / f"{key}.json").read_bytes())
        except (OSError, ValueError):
            return None

    def save(self, key: str, value: Any) -> None:
        if self._folder is None:
            return
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot keep progress in {self._folder}: {error.strerror}",
                f"name another folder with {option('checkpoint')}",
                "checkpoint",
            ) from error
        with written(self._folder / f"{key}.json", [".json"]) as draft:
            draft.write_text(json.dumps(value), "utf-8")


def on_cores(work: Callable[[Job], Answer], jobs: Sequence[Job], cores: int | None) -> Iterator[Answer]:
    """The answers, as they finish."""
    from joblib import Parallel, cpu_count, delayed

    pool = Parallel(max(min(cores or cpu_count(), len(jobs)), 1), return_as="generator_unordered", batch_size=1)
    yield from pool(delayed(work)(job) for job in jobs)


def on_cluster(work: Callable[[Job], Answer], jobs: Sequence[Job], scheduler: str) -> Iterator[Answer]:
    """The answers, as they finish. The scheduler gives a lost worker's jobs to the others, if there are any."""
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
            finished, last_seen = dask.as_completed(futures, loop=client.loop), time.monotonic()
            while not finished.is_empty():
                if finished.has_ready():
                    yield next(finished).result()
                    last_seen = time.monotonic()
                    continue
                time.sleep(_POLL_SECONDS)
                if client.nthreads():
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > RESTART_SECONDS:
                    raise InputError(
                        f"the cluster at {quoted(scheduler)} has had no worker for {RESTART_SECONDS:g} seconds",
                        "start one with dask worker, and run the grid again to resume",
                        "scheduler",
                    )
        except (CancelledError, dask.KilledWorker, ImportError, OSError) as error:
            raise InputError(
                f"the cluster at {quoted(scheduler)} did not finish ({type(error).__name__}); check that it is "
                "running, with casesplit on the scheduler and every worker, and run the grid again to resume"
            ) from error


@dataclass(frozen=True)
class Finished:
    """The `results` of each scenario in order, of which `resumed` came from the checkpoint."""

    results: list[ScenarioResult]
    seed: int
    resumed: int


def run_scenarios(
    work: Callable[[Job, int], ScenarioResult],
    scenarios: Sequence[tuple[str, Job]],
    *,
    seed: int | None,
    jobs: int | None,
    scheduler: str | None,
    checkpoint: str | Path | None,
    progress: Progress | None,
) -> Finished:
    """Call `work(job, seed)` for each scenario. Its name must change with all else that its results depend on."""
    if jobs is not None and scheduler is not None:
        raise InputError(
            f"{option('jobs')} cannot go with {option('scheduler')}, whose workers decide the cores",
            "leave one out",
            "jobs",
        )
    cores = None if jobs is None else checks.count("jobs", jobs, least=1, most=MAX_JOBS)
    store = Checkpoint(checkpoint)
    if seed is None:
        # A run without a seed resumes with the one that it drew.
        seed_key = f"seed-{fingerprint(software(), [name for name, _ in scenarios])}"
        store.save(seed_key, seed := checked_seed(store.load(seed_key)))
    seed = checked_seed(seed)
    keyed = [(fingerprint(software(), seed, name), job) for name, job in scenarios]
    results = {key: kept for key, _ in keyed if (kept := store.load(key))}
    resumed = sum(key in results for key, _ in keyed)
    to_run = [(key, job) for key, job in dict(keyed).items() if key not in results]
    run, total = partial(_run, work, seed, software()), len(results) + len(to_run)
    if to_run:
        for key, answer in on_cores(run, to_run, cores) if scheduler is None else on_cluster(run, to_run, scheduler):
            store.save(key, answer)
            results[key] = answer
            if progress:
                progress(len(results) / total)
    return Finished([results[key] for key, _ in keyed], seed, resumed)


def _run(
    work: Callable[[Job, int], ScenarioResult], seed: int, version: str, keyed: tuple[str, Job]
) -> tuple[str, ScenarioResult]:
    if version != software():
        raise InputError(
            "a worker has another version of casesplit, numpy or scipy", "install the same on every machine"
        )
    key, job = keyed
    return key, work(job, seed)
