"""Every command at a usual size and at ten times it or more, in the library and as a whole process."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

import casesplit as cs
from bench.timing import Measurement, call, command, r_call, r_process

RPACT_MONITOR = """
design <- getDesignGroupSequential(kMax = {looks}, typeOfDesign = 'asOF')
data <- getDataset(cumulativeEvents = c({events}), cumulativeLogRanks = c({scores}))
results <- getAnalysisResults(design, data, thetaH0 = 0.7, directionUpper = FALSE)
"""
R_EVENTS = """
x <- read.csv('{path}')
test <- function(v, c) fisher.test(matrix(c(v, 15000 - v, c, 15000 - c), 2), alternative = 'g', conf.int = FALSE)
q <- p.adjust(mapply(function(v, c) test(v, c)$p.value, x$vaccine_cases, x$control_cases), 'BH')
for (scale in c('Difference', 'RR')) for (i in seq_along(q))
    ciBinomial(x$vaccine_cases[i], x$control_cases[i], 15000, 15000, scale = scale)
"""


def both(
    name: str, line: str, job: Callable[[], object], peer: str = "", setup: str = "", code: str = ""
) -> Iterator[Measurement]:
    """The library's time includes every figure of the JSON output."""
    in_library = call(lambda: job().to_json(), 3)
    yield Measurement(f"{name}, library", in_library, None, peer, r_call(setup, code, 1) if peer else None)
    yield Measurement(f"{name}, process", *command(line, 3), peer, r_process(f"{setup}\n{code}", 1) if peer else None)


def _counts(folder: Path) -> Iterator[Measurement]:
    random = np.random.default_rng(2)
    for rows in (15, 5000):
        path = folder / f"counts-{rows}.csv"
        pl.DataFrame(random.integers(1, 200, (rows, 2)), ["vaccine_cases", "control_cases"]).write_csv(path)
        code = f"x <- read.csv('{path}'); for (i in 1:{rows}) print(poisson.test(unlist(x[i, ]), r = 0.7)$conf.int)"
        yield from both(
            f"`analyze`, {rows:,} rows",
            f"analyze {path} --json",
            lambda path=path: cs.analyze_table(path),
            "`poisson.test`",
            "library(stats)",
            code,
        )
    yield from both("`prior`", "prior pfizer", lambda: cs.prior("pfizer"))
    yield from both("`compare`", "compare 3v91 8v86 47v47", lambda: cs.compare([(3, 91), (8, 86), (47, 47)]))
    for cases in (100, 10_000):
        yield from both(
            f"`decode`, {cases:,} cases", f"decode --cases {cases} --above 90%", lambda n=cases: cs.decode(n, above=0.9)
        )
        yield from both(f"`explain`, {cases:,} cases", f"explain --cases {cases}", lambda n=cases: cs.explain(n))


def _monitoring(folder: Path) -> Iterator[Measurement]:
    for total in (160, 1600):
        plan, looks = folder / "plan.toml", folder / "looks.csv"
        plan.write_text(cs.Plan(target_ve=0.6, looks=4, cases=total).to_toml())
        cases = np.array([0.25, 0.5, 0.75]) * total
        vaccine = np.round(cases * 7 / 17 - np.array([1, 1.8, 3]) * np.sqrt(cases * 0.24))
        pl.DataFrame({"vaccine_cases": vaccine, "control_cases": cases - vaccine}).write_csv(looks)
        scores = (2 * vaccine - cases) / np.sqrt(cases)
        code = RPACT_MONITOR.format(looks=4, events=", ".join(map(str, cases)), scores=", ".join(map(str, scores)))
        yield from both(
            f"`monitor`, 3 analyses of {total:,} cases, with adjusted inference",
            f"monitor {plan} {looks}",
            lambda plan=plan, looks=looks: cs.monitor(cs.read_plan(plan), looks),
            "`getAnalysisResults`",
            "library(rpact)",
            code,
        )
    history = cs.example("pfizer-looks.csv")
    yield from both(
        "`hierarchy`, two endpoints",
        f"hierarchy {plan} {looks} {history}",
        lambda: cs.hierarchy(cs.read_plan(plan), {"one": looks, "two": history}),
    )


def _safety(folder: Path) -> Iterator[Measurement]:
    random = np.random.default_rng(3)
    for rows in (30, 300):
        path = folder / f"events-{rows}.csv"
        table = pl.DataFrame(random.poisson(12, (rows, 2)) + 1, ["vaccine_cases", "control_cases"])
        table.with_row_index("label").write_csv(path)
        yield from both(
            f"`safety events`, {rows:,} events",
            f"safety events {path} --participants 15000 15000 --json",
            lambda path=path: cs.safety.events(path, participants=(15000, 15000)),
            "`fisher.test`, `ciBinomial`",
            "library(gsDesign)",
            R_EVENTS.format(path=path),
        )
    yield from both(
        "`safety detect`",
        "safety detect --rate 0.02% --participants 15000",
        lambda: cs.safety.detect(rate=0.0002, participants=15000),
    )
    yield from both("`safety limit`", "safety limit --participants 3000", lambda: cs.safety.limit(participants=3000))
    for people in (15_000, 1_500_000):
        yield from both(
            f"`safety power`, {people:,} in each arm",
            f"safety power --rate 0.1% --risk-ratio 1.1 --participants {people} {people}",
            lambda n=people: cs.safety.power(rate=0.001, risk_ratio=1.1, participants=n),
        )
    for cases in (15, 1500):
        yield from both(
            f"`safety harm`, calibrated over {cases:,} cases",
            f"safety harm --false-alarm 5% --max-cases {cases}",
            lambda n=cases: cs.safety.harm(false_alarm=0.05, max_cases=n),
        )


def _calendar(folder: Path) -> Iterator[Measurement]:
    path = cs.example("pfizer-calendar.toml")
    plan = cs.read_plan(path)
    yield from both("`simulate`, 100,000 trials", f"simulate {path} --seed 1", lambda: cs.simulate(plan, seed=1))
    yield from both("`enrol`", f"enrol {path} --by 6 --probability 90%", lambda: cs.enrol(plan, by=6, probability=0.9))
    people, blinded = folder / "people.csv", folder / "blinded.csv"
    dated = {"arm": "arm", "vaccine": "Vaccine", "dose": "dose_date", "onset": "onset_date", "end": "end_date"}
    options = " ".join(f"--{key} {value}" for key, value in dated.items())
    for size in (40_000, 400_000):
        cs.synthetic(size, risk=500 / size).write_csv(people)
        cs.cohort(people, **dated, cut="2030-05-01").blinded().write_csv(blinded)
        plain = cs.example("pfizer.toml")
        yield from both(
            f"`forecast`, {size:,} participants",
            f"forecast {plain} {blinded}",
            lambda plain=plain: cs.forecast(cs.read_plan(plain), blinded),
        )
        yield Measurement(
            f"`cohort`, {size:,} participants, library", call(lambda: cs.cohort(people, **dated).to_json(), 3)
        )
    cs.synthetic(40_000, risk=0.013).write_csv(people)
    final = f"cohort {people} {options} --by sex --plan {path} --look-dates 2030-05-01 2030-12-31"
    for name, line in (("Design", f"design {path}"), ("Final analysis", final)):
        for suffix in ("html", "docx"):
            yield Measurement(
                f"{name} report, {suffix}, process", *command(f"{line} --report {folder}/a.{suffix}", 3), most_seconds=3
            )


def measurements(folder: Path) -> Iterator[Measurement]:
    for part in (_counts, _monitoring, _safety, _calendar):
        yield from part(folder)
    yield Measurement("`init`, process", *command(f"init {folder}/new.toml", 1))
    yield Measurement("`synthetic`, 20,000 participants, process", *command(f"synthetic {folder}/new.csv", 1))
    yield from both("`validate`", "validate", cs.validate)
