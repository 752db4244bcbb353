"""From one row for each participant to the efficacy tables."""

import datetime
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias, Unpack

import numpy as np

from casesplit.core import checks
from casesplit.core.arrays import Floats
from casesplit.core.errors import InputError, choice
from casesplit.core.split import ARMS
from casesplit.data.dates import one_date
from casesplit.data.source import TableLike
from casesplit.inference.settings import Options, settings
from casesplit.participants.follow_up import REASONS, FollowUp
from casesplit.participants.layout import EVERYONE, Layout
from casesplit.participants.partial_likelihood import TIES
from casesplit.participants.records import read_records
from casesplit.participants.regression import require_statsmodels
from casesplit.participants.results import Choices, Cohort

TIMESCALES = ("follow-up", "calendar")
DAY_COUNTS = ("inclusive", "elapsed")

Headings: TypeAlias = str | Sequence[str] | None
Codes: TypeAlias = str | float | Sequence[str | float] | None


def cohort(
    table: TableLike,
    *,
    arm: str | None = None,
    vaccine: Codes = None,
    control: Codes = None,
    id: str | None = None,
    time: str | None = None,
    event: str | None = None,
    case: Codes = None,
    dose: str | None = None,
    onset: str | None = None,
    end: str | None = None,
    adsl: TableLike = None,
    param: str | None = None,
    population: Headings = None,
    exclude_missing: bool = False,
    lag: float = 0,
    day_count: str = "inclusive",
    cut: str | datetime.date | None = None,
    cut_at_case: int | None = None,
    ongoing: bool = False,
    by: Headings = None,
    strata: Headings = None,
    ties: str = "efron",
    timescale: str = "follow-up",
    covariates: Headings = None,
    factors: Headings = None,
    poisson: bool = False,
    risk_at: float | Sequence[float] = (),
    waning: bool = False,
    windows: float | Sequence[float] = (),
    **options: Unpack[Options],
) -> Cohort:
    """Analyse a file, data frame or `Source` with a row for each participant. docs/cohort.md has each option.

    `arm`, `id`, `time`, `event`, `dose`, `onset` and `end` name columns, and `vaccine`, `control` and `case` give
    codes within them. The remaining options are those of `analyze`.

    >>> import polars as pl
    >>> table = pl.DataFrame({"arm": list("vvvccc"), "days": [5, 9, 9, 2, 6, 9], "ill": [1, 0, 0, 1, 1, 0]})
    >>> result = cohort(table, vaccine="v", time="days", event="ill")
    >>> round(result.ve, 3), round(result.cox.ve, 3)
    (0.63, 0.566)
    """
    chosen = settings(**options)
    edges = _times("windows", windows)
    choices = Choices(
        by=_texts(by),
        strata=_texts(strata),
        ties=choice("ties", ties, TIES),
        calendar=choice("timescale", timescale, TIMESCALES) == "calendar",
        covariates=_texts(covariates),
        factors=_texts(factors),
        poisson=poisson,
        risk_at=_times("risk_at", risk_at),
        windows=edges if waning or edges.size else None,
        cut_at_case=None if cut_at_case is None else checks.count("cut_at_case", cut_at_case, least=1),
    )
    if choices.covariates or choices.factors or poisson:
        require_statsmodels()
    if cut is not None and cut_at_case is not None:
        raise InputError("both cut and cut_at_case are given; cut the data in one way")
    if ongoing and cut is None and cut_at_case is None:
        raise InputError("ongoing follow-up runs to the data cut; give --cut or --cut-at-case")
    date, (delay,) = None if cut is None else one_date("cut", cut), _times("lag", [lag]).tolist()
    roles = {
        "arm": arm,
        "id": id,
        "time": time,
        "event": event,
        "dose_date": dose,
        "onset_date": onset,
        "end_date": end,
    }
    layout = Layout(
        roles={key: heading for key, heading in roles.items() if heading is not None},
        groups=_texts([*choices.by, *choices.strata, *choices.factors]),
        modelled=_texts([*choices.strata, *choices.factors]),
        numbers=choices.covariates,
        vaccine=_texts(vaccine),
        control=_texts(control),
        case=_texts(case),
        param=param,
        populations=_texts(population) or (EVERYONE,),
        inclusive=choice("day_count", day_count, DAY_COUNTS) == "inclusive",
        ongoing=ongoing,
        exclude_missing=exclude_missing,
    )
    records = read_records(table, adsl, layout)
    if records.outcomes.dose is not None and not delay.is_integer():
        raise InputError(f"lag is {delay:g}; with dates it must be a whole number of days")
    follow_up = FollowUp(records, records.populations[0], delay, date)
    if choices.cut_at_case:
        follow_up = replace(follow_up, cut=follow_up.date_of_case(choices.cut_at_case))
    result = Cohort(follow_up, choices, chosen)
    _refuse_now(result)
    return result


def _texts(values: Any) -> tuple[str, ...]:
    several = np.iterable(values) and not isinstance(values, str)
    return () if values is None else tuple(dict.fromkeys(map(str, values if several else [values])))


def _times(name: str, values: Any) -> Floats:
    times = np.unique(checks.numbers(name, values))
    for time in times:
        checks.require(name, time, np.asarray(np.isfinite(time) & (time >= 0)), "it must be a number, 0 or more")
    return times


def _refuse_now(result: Cohort) -> None:
    """Compute the parts that can be refused, so that no refusal comes halfway through showing the result."""
    for arm, time in zip(ARMS, result.totals[1], strict=True):
        if not time:
            counts = ((REASONS[reason].lower(), row[arm]) for reason, row in result.disposition.items())
            fates = "; ".join(f"{reason}: {count:,}" for reason, count in counts if count)
            raise InputError(f"the {arm} arm has no person-time ({fates}); check the population, lag and cut")
    if result.choices.calendar:
        result.follow_up.dose("calendar time")
    _ = result.analysis, result.adjusted_cox, result.poisson, [part.rows() for part in result.extras()]
