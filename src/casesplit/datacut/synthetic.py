"""The data of the synthetic trial that `init` writes. No row is a real person."""

import datetime

import numpy as np
import polars as pl

from casesplit.cohorts.synthetic import synthetic
from casesplit.datacut.synthetic_adam import ADVERSE_EVENTS, DAYS_WATCHED

_LAST_DAY = datetime.date(2030, 12, 31)
_SEVERE_SHARE = {"Vaccine": 0.1, "Placebo": 0.25}
_REASONS = ("Withdrew consent", "Lost to follow-up", "Moved away")
_SEED = 1


def synthetic_trial(participants: int = 20_000) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The participants, and their adverse events."""
    people = synthetic(participants, ve=0.7, risk=0.02, sites=12, seed=_SEED)
    random = np.random.default_rng([_SEED, 1])
    severe = pl.Series(random.random(participants)) < pl.col("arm").replace_strict(_SEVERE_SHARE)
    reason = pl.Series(_REASONS).gather(random.integers(len(_REASONS), size=participants))
    people = people.with_columns(
        severe_date=pl.when(severe).then("onset_date"),
        reason=pl.when(pl.col("end_date") < _LAST_DAY).then(reason),
        dosed=pl.lit("Y"),
    )
    vaccinated, events = (people["arm"] == "Vaccine").to_numpy(), []
    for term, (organ_class, vaccine, placebo, serious) in ADVERSE_EVENTS.items():
        affected = people.filter(random.random(participants) < np.where(vaccinated, vaccine, placebo))
        grave, days = random.random(affected.height), pl.Series(random.integers(DAYS_WATCHED, size=affected.height))
        events.append(
            affected.select(
                USUBJID="id",
                AEBODSYS=pl.lit(organ_class),
                AEDECOD=pl.lit(term),
                ASTDT=pl.min_horizontal(pl.col("dose_date") + pl.duration(days=pl.lit(days)), "end_date"),
                AESEV=pl.Series(np.select([grave < max(serious, 0.02), grave < 0.3], ["SEVERE", "MODERATE"], "MILD")),
                AESER=pl.Series(np.where(grave < serious, "Y", "N")),
                TRTEMFL=pl.lit("Y"),
            )
        )
    return people, pl.concat(events).sort("USUBJID", "ASTDT", "AEDECOD")
