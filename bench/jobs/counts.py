"""analyze, on two counts, on arrays and on tables."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from scipy import special

import casesplit as cs
from bench.timing import Measurement, call, command, r_call, r_process


def measurements(folder: Path) -> Iterator[Measurement]:
    one_interval = "library(gsDesign); ciBinomial(8, 162, 17411, 17511, scale = 'RR')"
    yield Measurement(
        "`analyze 8 162`, process", *command("analyze 8 162", 11), "gsDesign", r_process(one_interval, 11)
    )
    yield Measurement("`analyze 8 162 --plot`, process", *command(f"analyze 8 162 --plot {folder}/a.png", 3))

    # Counts this spread out rarely repeat, so sharing work between equal rows does not flatter the result.
    random = np.random.default_rng(1)
    vaccine, control = random.integers(1, 3000, (2, 100_000))
    bare = call(
        lambda: (special.betaincinv(vaccine, control + 1, 0.025), special.betaincinv(vaccine + 1, control, 0.975))
    )
    exact = call(lambda: cs.analyze(vaccine, control).confidence)
    yield Measurement("Exact limits, 100,000 rows", exact, None, "bare `betaincinv`", bare, least_ratio=1 / 1.3)
    rows = "library(exactci); v <- sample(3000, 500); c <- sample(3000, 500)"
    peer = r_call(rows, "for (i in 1:500) poisson.exact(c(v[i], c[i]), c(1, 1), midp = TRUE)", 3)
    mid_p = call(lambda: cs.analyze(vaccine, control, method="mid-p").confidence, 3)
    yield Measurement("Mid-p limits, 100,000 rows", mid_p, None, "exactci (500 rows, scaled)", peer and peer * 200, 30)

    size = 1_000_000
    table = {"label": [f"Trial {index}" for index in range(size)]}
    for arm in ("vaccine", "control"):
        table |= {
            f"{arm}_cases": random.integers(0, 300, size),
            f"{arm}_time": random.uniform(900, 1100, size).round(1),
        }
    pl.DataFrame(table).write_csv(folder / "large.csv")
    for name, options in (("JSON", "--json"), ("CSV", f"--output {folder}/out.csv")):
        measured = command(f"analyze {folder}/large.csv {options}", 1)
        yield Measurement(f"`analyze`, 1,000,000 rows to {name}, process", *measured, most_megabytes=1000)
