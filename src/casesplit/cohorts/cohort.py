"""From participant records to the efficacy tables."""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Annotated, Unpack

import polars as pl

from casesplit.cohorts import extracts, refusals
from casesplit.cohorts.analyses.waning import Waning
from casesplit.cohorts.breakdown import Breakdown
from casesplit.cohorts.build import DAY_COUNTS, OFFSETS, TIMESCALES, build_cohort
from casesplit.cohorts.results import AnalysedCohort
from casesplit.core.arrays import Floats
from casesplit.core.interval import ConfidenceInterval, CredibleInterval
from casesplit.core.options import Day, Duration, Heading, public
from casesplit.core.result import View
from casesplit.data.dates import UNITS, one_date
from casesplit.data.settings import Codes, DataSettings, Headings, Selection, texts
from casesplit.data.source import TableLike
from casesplit.inference.analysis import Analysis
from casesplit.inference.settings import Options
from casesplit.survival.cox import TIES, Constancy, LogRank
from casesplit.survival.estimates import Difference, ModelEstimate
from casesplit.survival.kaplan_meier import Incidence, Risks
from casesplit.survival.poisson import RateEstimate

if TYPE_CHECKING:
    from casesplit.cohorts.analyses.clusters import Clusters
    from casesplit.cohorts.analyses.crossover import Crossover
    from casesplit.cohorts.analyses.episodes import Episodes
    from casesplit.cohorts.analyses.strains import Sieve, Strains
    from casesplit.designs.solve import PlanLike
    from casesplit.monitoring.endpoint_monitoring import Monitoring

# The options that a plan's [data] has too. There the tables are the names of files, and here they are read apart.
_DATA_KEYS = {field.name for field in fields(DataSettings)} - set(DataSettings.FILES)
_GROUPS = {
    "arm": "Columns",
    "population": "Analysis set and follow-up",
    "vaccinated": "Crossover, episodes, strains and clusters",
    "by": "Subgroups, models and time",
    "plan": "Allowing for interim analyses",
}


class Cohort(View):
    """The analysis of participant records, for the first analysis set. A part that was not asked for is None.

    Attributes:
        ve: The VE of the efficacy table, which allows for any strata, clusters, episodes or crossover.
        confidence: Its confidence interval; `p_value` and `credible` go with it, and `analysis` has the rest.
        crude: The analysis of the plain case split, which allows for none of them.
        totals: Cases, person-time and participants, each for the vaccine arm and then the control arm.
        cox: The Cox model for the first case. `adjusted_cox` and `poisson` have any covariates.
        incidence: The Kaplan-Meier estimate of each arm's cumulative incidence; `risks` compares them at `risk_at`.
        subgroups: A row for each; `interactions` holds the tests that they differ.
        crossover: `constant`, `linear`, `windows`, `spline` and `blinded`.
        episodes: `andersen_gill`, `negative_binomial`, `first_episode` and `mean_cumulative`.
        strains: A row for each, with `sieve`, the test that they differ.
        clusters: `design_effect` and `randomisation`.
        monitoring: With a plan, the decision at each analysis.
    """

    _whole: AnalysedCohort
    ve: float
    confidence: ConfidenceInterval
    credible: CredibleInterval
    p_value: float
    analysis: Analysis
    crude: Analysis
    totals: Floats
    disposition: Mapping[str, Mapping[str, int]]
    cox: ModelEstimate
    adjusted_cox: ModelEstimate | None
    poisson: ModelEstimate | None
    log_rank: LogRank | None
    constant_efficacy: Constancy
    incidence: Incidence
    risks: Risks | None
    waning: Waning
    populations: Breakdown
    subgroups: Breakdown | None
    interactions: Mapping[str, Difference]
    crossover: "Crossover | None"
    episodes: "Episodes | None"
    andersen_gill: ModelEstimate | None
    negative_binomial: RateEstimate | None
    strains: "Strains | None"
    sieve: "Sieve | None"
    clusters: "Clusters | None"
    monitoring: "Monitoring | None"

    def at(self, cut: Day) -> "Cohort":
        """The same analysis, with the data cut on another day."""
        return Cohort(self._whole.at(one_date("cut", cut)))

    def looks(self, dates: Day | Iterable[Day], statistic: str | None = None) -> pl.DataFrame:
        """The table for `monitor`: cumulative cases and person-days at each of these cuts.

        Each row also has the primary analysis's `log_ratio` and `se` if `statistic`, or else the plan's, is "cox" or
        "poisson", or if a plan's analysis is not the crude split.
        """
        given = [dates] if isinstance(dates, str | datetime.date) else dates
        choices = replace(
            self._whole.choices, statistic=statistic or self._whole.choices.statistic, exact_stands_in=False
        )
        looks = extracts.looks_at(
            self._whole.follow_up,
            [one_date("the date of an analysis", date) for date in given],
            choices,
            self._whole.settings,
        )
        adjusted = self._whole.settings.under_a_plan and not all(look.primary.is_crude for look in looks.values())
        return extracts.looks_table(looks, with_estimates=adjusted or choices.statistic in ("cox", "poisson"))

    def case_dates(self) -> pl.DataFrame:
        """A row for each counted case, in order: its `date`, whether in the `vaccine` arm, and the exposure `ratio`."""
        return extracts.case_table(self._whole.follow_up)

    def blinded(self) -> pl.DataFrame:
        """The table for `forecast`: a row for each participant of every arm, with no arm and no id."""
        return extracts.blinded_table(self._whole.follow_up)


@public(group=_GROUPS)
def cohort(
    table: TableLike,
    *,
    arm: Heading | None = None,
    vaccine: Codes = None,
    control: Codes = None,
    id: Heading | None = None,
    time: Heading | None = None,
    time_unit: Annotated[str, UNITS] | None = None,
    event: Heading | None = None,
    case: Codes = None,
    dose: Heading | None = None,
    onset: Heading | None = None,
    start: Heading | None = None,
    end: Headings = None,
    weight: Heading | None = None,
    season: Heading | None = None,
    adsl: TableLike = None,
    param: str | None = None,
    population: str | Sequence[str] | None = None,
    exclude_missing: bool = False,
    lag: Duration | None = None,
    follow_up_limit: float | None = None,
    doses: Headings = None,
    risk_window: Duration | None = None,
    day_count: Annotated[str, DAY_COUNTS] | None = None,
    cut: Day | None = None,
    cut_at_case: int | None = None,
    ongoing: bool = False,
    dosed_from: Day | None = None,
    dosed_to: Day | None = None,
    vaccinated: Heading | None = None,
    unblinded: str | None = None,
    blackout: Sequence[str] | None = None,
    episodes: bool = False,
    count: Heading | None = None,
    refractory: float | None = None,
    strain: Heading | None = None,
    cluster: Heading | None = None,
    by: Headings = None,
    strata: Headings = None,
    ties: Annotated[str, TIES] | None = None,
    timescale: Annotated[str, TIMESCALES] | None = None,
    covariates: Headings = None,
    factors: Headings = None,
    poisson: bool = False,
    offset: Annotated[str, OFFSETS] | None = None,
    risk_at: float | Sequence[float] = (),
    waning: bool = False,
    windows: float | Sequence[float] = (),
    plan: Annotated["PlanLike | None", "plan"] = None,
    look_dates: Day | Sequence[Day] = (),
    looks_taken: TableLike = None,
    **options: Unpack[Options],
) -> Cohort:
    """Analyse efficacy from participant-level data: VE, the hazard ratio, Kaplan-Meier curves and subgroups.

    Args:
        table: A file, data frame or `Source` of participants, or an ADaM ADTTE.
        arm: The column of arms. In ADaM the default is TRTP.
        vaccine: The vaccine arm's value in that column, or several values to pool arms.
        control: The control arm's value. With two arms, it is enough to name one of them.
        id: The column of participant ids.
        time: The column of follow-up times, all in one unit.
        time_unit: That unit, where the table does not say: days, weeks, months or years.
        event: The column that says whether follow-up ended in a case: 1 or 0, yes or no.
        case: The event column's value for a case (not for censoring). All other values are then censored.
        dose: The column of dates from which time runs, such as those of dose 2 or of randomisation.
        onset: The column of onset dates, empty where there was no case.
        start: The column of dates or times at which each row's time at risk begins. A participant may then have
            several rows.
        end: The column of dates on which follow-up ended. Of several, such as last contact and unblinding, the
            earliest counts.
        weight: The column of frequencies: how many participants each row stands for.
        season: The column of seasons or periods. VE is given for each, and overall stratified by them.
        adsl: An ADSL, or any table with a row for each participant, to take further columns from.
        param: The PARAMCD to analyse, where an ADTTE has several.
        population: The analysis set: a flag such as PPROTFL (per-protocol) or ITTFL (intention-to-treat), COLUMN=VALUE,
            or all. Join conditions with &. Of several analysis sets, the first is the primary one.
        exclude_missing: Exclude and count the rows that lack a value, instead of refusing them.
        lag: Count cases from this many days after the dose; 0 by default. It may name a unit, as in "2 weeks".
        follow_up_limit: Censor follow-up this many days after the dose; by default at a plan's follow_up_months.
        doses: With risk_window, the columns of the dates of the doses; empty for a dose that was not given.
        risk_window: Count cases and person-time only from the lag to this many days after each of the doses.
        day_count: With dates, whether person-time includes its first day (inclusive, the default) or not (elapsed).
        cut: The data cut-off: use only what had happened by this date.
        cut_at_case: Cut the data on the day of this case, keeping every case of that day.
        ongoing: Take an empty end date to mean that follow-up continues to the data cut-off.
        dosed_from: Compare only those dosed on or after this date, as with concurrent controls.
        dosed_to: Compare only those dosed on or before this date.
        vaccinated: For a placebo crossover, the column of when each participant had the real vaccine; empty for never.
            No arm is needed.
        unblinded: When the blinded period ended: a column, or one date or number for everyone.
        blackout: The start and end of a period when nobody is at risk: two columns, dates or numbers.
        episodes: Analyse recurrent events: count every episode, and not only each participant's first.
        count: The column of each participant's number of episodes, beside their follow-up time.
        refractory: The days after each episode during which a participant is not at risk of another.
        strain: The column of each case's strain, serotype or variant.
        cluster: The column of the clusters that were randomised, such as villages or rings.
        by: Columns whose values are subgroups.
        strata: Columns to stratify the analysis by, such as those of a stratified randomisation.
        ties: The Cox model's method for tied times: efron (the default, as in R) or breslow (as in SAS).
        timescale: The Cox model's time scale: follow-up (time since the dose) or calendar. The default is calendar for
            a crossover, and where there is a start but no dose.
        covariates: Numeric columns to adjust the models for.
        factors: Categorical columns to adjust the models for.
        poisson: Add Poisson regression with a robust variance.
        offset: Whether that regression compares rates (time, the default) or risks (none).
        risk_at: Times at which to compare the Kaplan-Meier estimates: VE, risk reduction, number needed to vaccinate.
        waning: Add VE by time window, and the test of proportional hazards.
        windows: The times that divide the windows.
        plan: The trial's plan, its file or its design. It sets the null, level, prior and test, supplies its [data]
            keys for the options that are not given, and adds the decision at each interim or final analysis.
        look_dates: The data cut-off date of each interim or final analysis.
        looks_taken: The table of the analyses already done, as for monitor.
        **options: Those of `analyze`, such as `prior`, `null` and `level`.
        method: The primary analysis: cox or poisson for that model, or a confidence method as for `analyze`.

    Returns:
        The disposition, the efficacy table, the models and whatever else was asked for.

    Examples:
        >>> import polars as pl
        >>> table = pl.DataFrame({"arm": list("vvvccc"), "days": [5, 9, 9, 2, 6, 9], "ill": [1, 0, 0, 1, 1, 0]})
        >>> result = cohort(table, vaccine="v", time="days", event="ill")
        >>> round(result.ve, 3), round(result.cox.ve, 3)
        (0.63, 0.566)
    """
    keywords = dict(locals())
    data = DataSettings(**{name: value for name, value in keywords.items() if name in _DATA_KEYS})
    selection = Selection(cut=cut, cut_at_case=cut_at_case, dosed_from=dosed_from, dosed_to=dosed_to)
    look_days = [one_date("look_dates", date) for date in texts(look_dates)]
    asked = {"plan": plan is not None, "look_dates": bool(look_days), "looks_taken": looks_taken is not None}
    refusals.of_options({name for name, given in asked.items() if given})
    if plan is None:
        result = build_cohort(table, adsl, data, selection, options=options)
        refusals.of_empty_arms(result)
    else:
        # Plans bring pydantic, whose import would be much of a small job's time.
        from casesplit.cohorts import planned
        from casesplit.designs.solve import sole_design

        design = sole_design(plan)
        table, adsl, data = planned.with_data_section(design, table, adsl, data)
        result = build_cohort(table, adsl, data, selection, options=options, plan=design.plan)
        refusals.of_empty_arms(result)
        result = planned.judged(result, design, look_days, looks_taken)
    refusals.of_parts(result)
    return Cohort(result)
