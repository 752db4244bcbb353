"""cohort with a crossover and with repeated episodes, beside R survival and MASS."""

from collections.abc import Iterator
from pathlib import Path

import casesplit as cs
from bench.timing import Measurement, call, command, r_call, r_process

_R = "suppressMessages({{library(survival); library(MASS); library(data.table)}}); d <- fread('{}')"
_CROSSOVER = {"start": "entry", "end": "exit", "vaccinated": "vaccinated", "event": "infected"}
_CROSSOVER_FLAGS = " ".join(f"--{name} {heading}" for name, heading in _CROSSOVER.items()) + " --json"
# The model as Fintzi and Follmann give it: a row before vaccination and one after, and time since it by tt().
_R_ROWS = (
    "d[, v := fcoalesce(as.numeric(vaccinated), Inf)]; "
    "r <- rbind(d[, .(a = entry, b = pmin(exit, v), y = infected * (exit <= v), z = 0, v = Inf)], "
    "d[, .(a = v, b = exit, y = infected, z = 1, v)])[b > a]"
)
_R_LINEAR = "coxph(Surv(a, b, y) ~ z + tt(v), r, tt = function(v, t, ...) pmax(t - v, 0))"


def measurements(folder: Path) -> Iterator[Measurement]:
    path = folder / "follow_up.csv"
    yield from _crossover(path)
    yield from _episodes(path)
    path.unlink()


def _crossover(path: Path) -> Iterator[Measurement]:
    table = cs.synthetic(30_000, shape="crossover", risk="12%", late_ve="40%")
    table.write_csv(path)
    job, setup = f"Crossover with linear waning, 30,000 people, {table['infected'].sum():,} cases", _R.format(path)
    seconds = call(lambda: cs.cohort(table, **_CROSSOVER).crossover.linear)
    peer = r_call(f"{setup}; {_R_ROWS}", _R_LINEAR, 1)
    yield Measurement(f"{job}, library", seconds, None, "`coxph` with `tt`", peer, least_ratio=100)
    yield Measurement(
        f"{job}, with windows and a spline too, process",
        *command(f"cohort {path} {_CROSSOVER_FLAGS}"),
        "`coxph` with `tt`",
        r_process(f"{setup}; {_R_ROWS}; {_R_LINEAR}", 1),
        least_ratio=20,
    )
    cs.synthetic(1_000_000, shape="crossover", risk="12%", late_ve="40%").write_csv(path)
    measured = command(f"cohort {path} {_CROSSOVER_FLAGS}", 3)
    yield Measurement("Crossover, 1,000,000 people, process", *measured, most_seconds=5, most_megabytes=1000)


def _episodes(path: Path) -> Iterator[Measurement]:
    counts = cs.synthetic(200_000, shape="counts")
    counts.write_csv(path)
    seconds = call(lambda: cs.cohort(counts, vaccine="Vaccine", time="days", count="episodes").negative_binomial)
    peer = r_call(_R.format(path), "glm.nb(episodes ~ arm + offset(log(days)), d)", 3)
    yield Measurement("Negative binomial, 200,000 people, library", seconds, None, "`glm.nb`", peer, least_ratio=10)
    rows = cs.synthetic(232_000, shape="episodes")
    rows.write_csv(path)
    options = {"vaccine": "Vaccine", "start": "start", "end": "end", "event": "episode", "episodes": True}
    seconds = call(lambda: cs.cohort(rows, **options).andersen_gill)
    peer = r_call(
        f"{_R.format(path)}; d[, n := rleid(id)]", "coxph(Surv(start, end, episode) ~ arm, d, cluster = n)", 3
    )
    job = f"Andersen-Gill, {round(rows.height, -4):,} rows, library"
    yield Measurement(job, seconds, None, "`coxph` with `cluster`", peer, least_ratio=4)
