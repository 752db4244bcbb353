"""Synthetic participants, for practice, tests and benchmarks. No row is a real person."""

import datetime

import numpy as np
import polars as pl

from casesplit.core import checks
from casesplit.core.errors import choice
from casesplit.core.percent import Percent, efficacy, probability
from casesplit.participants.follow_up import EPOCH

SHAPES = ("dates", "time", "continuous", "adtte")
MAX_PARTICIPANTS = 20_000_000
_FIRST_DOSE = (datetime.date(2030, 1, 1) - EPOCH).days
_ENROLMENT_DAYS, _TRIAL_DAYS, _YEAR, _YEARLY_DROPOUT = 90, 365, 365.25, 0.05


def synthetic(
    participants: int = 20_000,
    *,
    shape: str = "dates",
    ve: Percent = 0.8,
    late_ve: Percent | None = None,
    risk: Percent = 0.04,
    sites: int = 20,
    seed: int = 1,
) -> pl.DataFrame:
    """A trial that doses at 1:1 over the first 90 days of 2030 and ends with that year.

    `risk` is a control's yearly risk at a middling site. VE moves from `ve` at the dose to `late_ve` a year later,
    linearly in the hazard ratio. Earlier infection quarters the hazard.

    >>> synthetic(3, shape="time").columns
    ['study', 'id', 'arm', 'site', 'age', 'age_group', 'sex', 'prior_infection', 'days', 'infected']
    """
    size = checks.count("participants", participants, least=1, most=MAX_PARTICIPANTS)
    shape, sites = choice("shape", shape, SHAPES), checks.count("sites", sites, least=1, most=MAX_PARTICIPANTS)
    first = 1 - efficacy("ve", ve, perfect=True)
    last = first if late_ve is None else 1 - efficacy("late_ve", late_ve, perfect=True)
    random = np.random.default_rng(checks.count("seed", seed))
    vaccinated, prior, female = (random.random(size) < share for share in (0.5, 0.08, 0.5))
    site, age, dosed = (random.integers(*ends, size) for ends in ((0, sites), (18, 86), (0, _ENROLMENT_DAYS)))
    rate = -np.log1p(-probability("risk", risk)) * random.lognormal(0, 0.4, sites)[site] * np.where(prior, 0.25, 1)
    # In years t, the cumulative hazard is rate (start t + slope t^2 / 2); solve for an exponential draw.
    start, slope = np.where(vaccinated, first, 1), np.where(vaccinated, last - first, 0)
    draw = random.exponential(size=size) / rate
    with np.errstate(divide="ignore", invalid="ignore"):
        onset = _YEAR * 2 * draw / (start + np.sqrt(start**2 + 2 * slope * draw))
    end = np.minimum(random.exponential(_YEAR / _YEARLY_DROPOUT, size), _TRIAL_DAYS - dosed - 1e-6)
    ill, time = onset <= end, np.fmin(onset, end)

    def named(labels: list[str], codes: np.ndarray) -> pl.Series:
        return pl.Series(labels).gather(codes.astype(np.uint32))

    def date(days: np.ndarray | int) -> pl.Series:
        return pl.Series((_FIRST_DOSE + dosed + days).astype(np.int32)).cast(pl.Date)

    people = pl.DataFrame(
        {
            "study": pl.repeat("SYNTHETIC", size, eager=True),
            "id": "SYN-" + pl.int_range(1, size + 1, eager=True).cast(pl.String).str.zfill(len(str(size))),
            "arm": named(["Placebo", "Vaccine"], vaccinated),
            "site": site + 1,
            "age": age,
            "age_group": named(["18-64", "65+"], age >= 65),
            "sex": named(["M", "F"], female),
            "prior_infection": named(["N", "Y"], prior),
        }
    )
    if shape == "dates":
        onset_date = date(time).set(pl.Series(~ill), None)
        return people.with_columns(dose_date=date(0), onset_date=onset_date, end_date=date(end))
    days = pl.Series(time if shape == "continuous" else time.astype(np.int64) + 1)
    if shape != "adtte":
        return people.with_columns(days=days, infected=pl.Series(ill).cast(pl.Int8))
    names = {"study": "STUDYID", "id": "USUBJID", "arm": "TRTP", "site": "SITEID", "age_group": "AGEGR1"}
    return people.select(
        pl.exclude("prior_infection").name.map(lambda name: names.get(name, name.upper()))
    ).with_columns(
        PPROTFL=named(["Y", "N"], prior),
        PARAMCD=pl.lit("TTCASE"),
        STARTDT=date(0),
        ADT=date(time),
        AVAL=days,
        CNSR=pl.Series(~ill).cast(pl.Int8),
    )
