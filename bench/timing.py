"""Timers for calls, whole processes and R code. Each gives the median of its repeats."""

import os
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

RSCRIPT = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
CASESPLIT = str(Path(sys.executable).with_name("casesplit"))


@dataclass(frozen=True)
class Measurement:
    """The targets are a least ratio to the peer, a most time and a most memory; any may be left out."""

    job: str
    seconds: float
    megabytes: float | None = None
    peer: str = ""
    peer_seconds: float | None = None
    least_ratio: float = 2
    most_seconds: float | None = None
    most_megabytes: float | None = None

    def row(self) -> str:
        ratio = self.peer_seconds and self.peer_seconds / self.seconds
        targets = {}
        if ratio:
            targets[f"{self.least_ratio:,.4g}x"] = ratio >= self.least_ratio
        if self.most_seconds:
            targets[_duration(self.most_seconds)] = self.seconds <= self.most_seconds
        if self.most_megabytes and self.megabytes:
            targets[f"{self.most_megabytes:,.0f} MB"] = self.megabytes <= self.most_megabytes
        cells = [
            self.job,
            _duration(self.seconds) + (f", {self.megabytes:,.0f} MB" if self.megabytes else ""),
            self.peer,
            _duration(self.peer_seconds) if self.peer_seconds else "",
            f"{ratio:,.{0 if ratio >= 100 else 1}f}x" if ratio else "",
            ", ".join(targets),
            ("yes" if all(targets.values()) else "**no**") if targets else "",
        ]
        return f"| {' | '.join(cells)} |"


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.{2 if seconds < 100 else 0}f} s"


def call(function: Callable[[], object], repeats: int = 5) -> float:
    """Seconds in the library, after one call to load what it needs."""
    function()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


# A child's peak memory starts from its parent's, so a small process in between does the measuring.
_MEASURE = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def _process(arguments: list[str], repeats: int) -> tuple[float, float]:
    runs = [_output([sys.executable, "-c", _MEASURE, *arguments]).split() for _ in range(repeats)]
    per_megabyte = 1e6 if sys.platform == "darwin" else 1e6 / 1024
    return statistics.median(float(run[0]) for run in runs), max(int(run[1]) for run in runs) / per_megabyte


def _output(arguments: list[str]) -> str:
    done = subprocess.run(arguments, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def command(line: str, repeats: int = 5) -> tuple[float, float]:
    """Seconds and peak megabytes of a whole casesplit process."""
    return _process([CASESPLIT, *shlex.split(line)], repeats)


def r_process(code: str, repeats: int = 5) -> float | None:
    """Seconds of a whole Rscript process."""
    return _process([RSCRIPT, "-e", code], repeats)[0] if RSCRIPT else None


def r_call(setup: str, code: str, repeats: int = 5) -> float | None:
    """Seconds of `code` inside R, after `setup` and one call."""
    if RSCRIPT is None:
        return None
    once = "{start <- Sys.time(); job(); as.numeric(Sys.time() - start, units = 'secs')}"
    script = f"{setup}; job <- function() {{{code}}}; invisible(job()); cat('', median(replicate({repeats}, {once})))"
    return float(_output([RSCRIPT, "-e", script]).split()[-1])
