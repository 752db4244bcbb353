"""The calendar: expected months, sample size and simulated ranges."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from casesplit.accrual.cases_by import expected_months
from casesplit.accrual.population import population
from casesplit.calendar.simulate.endpoint_simulation import Simulation
from casesplit.calendar.simulate.simulation import simulate
from casesplit.core.files import example
from casesplit.datacut.forecasts import forecast
from casesplit.designs.sample_size.sizing import enrol
from casesplit.designs.solve import sole_design
from casesplit.plan.endpoint import EndpointPlan
from casesplit.plan.plan import read_plan
from casesplit.plan.scenario import DAYS_A_MONTH
from casesplit.validation.check import Check, as_printed

_CLOSED_FORM = "the closed form for even enrolment and constant hazards"
_ORDER_STATISTIC = "the beta distribution of an order statistic"


def _forecast() -> Iterator[Check]:
    """In a cohort too large to be depleted, the wait for 12 more cases after 20 in 50 days is beta prime."""
    enrolled = np.full(100_000, np.datetime64("2026-01-01"))
    ill = np.where(np.arange(enrolled.size) < 20, np.datetime64("2026-01-25"), np.datetime64("NaT", "D"))
    table = {"enrolment_date": enrolled, "case_date": ill}
    result = forecast(EndpointPlan(target_ve=0.6, looks=[32]), table, cut="2026-02-19", steady=True)
    for name, days in {"lower": 13.6686, "median": 28.9287, "upper": 58.4659}.items():
        wait = (getattr(result.looks[0].month, name) - result.elapsed) * DAYS_A_MONTH
        yield Check("forecast", f"days to case 32: {name}", "R, qbeta", days, wait, 0.002 * days)


def checks() -> Iterator[Check]:
    yield from _forecast()
    hazards = {"control_rate": -math.log(1 - 0.013), "dropout_rate": -math.log(1 - 0.02)}
    pfizer = sole_design(read_plan(example("pfizer-calendar.toml")).changed(incidence=hazards))
    months = expected_months(population(pfizer.plan), pfizer.bounds.cases)
    printed = ("2.393", "3.351", "4.250", "5.091", "6.415")
    for cases, expected, month in zip(pfizer.bounds.cases, printed, months, strict=True):
        case = f"44,000 participants: month of {cases} cases"
        yield as_printed("expected calendar", case, _CLOSED_FORM, expected, month)

    # With VE 0 and everyone enrolled at once, case times are the order statistics of one exponential distribution.
    alike = EndpointPlan(
        target_ve=0.6, looks=[30], enrolment={"participants": 40, "months": 0}, incidence={"control_rate": 2}
    )
    simulation = simulate(alike, ve=0, trials=50_000, seed=1)
    assert isinstance(simulation, Simulation)
    look = simulation.looks[0]
    for key, level in (("lower", 0.025), ("median", 0.5), ("upper", 0.975)):
        exact = -6 * math.log1p(-special.betaincinv(30, 11, level))
        case = f"case 30 among 40 people: {key} month, within 4 Monte Carlo errors"
        error = getattr(look.mc_error["month"], key)
        yield Check("simulated calendar", case, _ORDER_STATISTIC, exact, getattr(look.month, key), 4 * error)

    fewest = next(n for n in range(30, 1000) if special.bdtrc(29, n, -math.expm1(-0.5)) >= 0.9)
    needed = enrol(alike, by=3, probability=0.9, ve=0).participants
    case = "30 cases by month 3 with 90% probability"
    yield Check("sample size", case, "the binomial tail", fewest, needed, 0)
