"""A plan's assumptions: enrolment, incidence, dropout and protection."""

import datetime
import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, ValidationInfo

from casesplit.core.errors import InputError, quoted
from casesplit.core.percent import as_typed, efficacy, fraction
from casesplit.data.dates import one_date
from casesplit.sequential.schema import Conflict, Count, Flag, Number, PriorSpec, Probability, Section, whole_if_so

DAYS_A_MONTH = 365.25 / 12
MAX_MONTHS = 12_000
MAX_PARTICIPANTS = 10**9
MAX_RATE = 1_000
MAX_REGIONS = 50
MAX_PERIODS = 4_000
YEARS = range(1950, 2151)  # nobody means one of these as a number of months

When: TypeAlias = float | datetime.date


def moment(name: str, value: Any) -> When:
    """A date, or a number of months from the trial's start."""
    if isinstance(value, datetime.date):
        return one_date(name, value)
    try:
        months = float(str(value))
    except ValueError:
        return one_date(name, value)
    if not 0 <= months <= MAX_MONTHS:
        raise InputError(
            f"{name} is {value}", f"give months from the start, 0 to {MAX_MONTHS:,}, or a date like 2020-11-14"
        )
    return months


def month_of(when: When, start_date: datetime.date | None, *, day_end: bool = False) -> float:
    """Months from the start to the beginning of a date, or to its end."""
    if not isinstance(when, datetime.date):
        return when
    if start_date is None:
        raise InputError(f"the date {when} needs start_date, the first day of enrolment, at the top of the plan")
    return ((when - start_date).days + day_end) / DAYS_A_MONTH


def deadline(name: str, when: When, start_date: datetime.date | None) -> float:
    """Months from the start to the end of a day or of a year, such as 2028; other numbers are months already."""
    if when in YEARS and not isinstance(when, datetime.date):
        if start_date is None:
            raise InputError(
                f"{name} is {when:g}, which looks like a year",
                "put start_date, the first day of enrolment, at the top of the plan, or give months from the start",
                name,
            )
        when = datetime.date(int(when), 12, 31)
    return month_of(when, start_date, day_end=True)


class PercentRate(float):
    """A rate that was typed with its percent sign, so that a high one is not taken for a slip."""


def rate(name: str, value: Any) -> float:
    """Cases per person-year, as 0.015 or as 1.5%."""
    typed = isinstance(value, str) and value.strip().endswith("%")
    try:
        number = PercentRate(fraction(name, value)) if typed else float(str(value))
    except ValueError:
        number = math.nan
    if not 0 <= number <= MAX_RATE:
        raise InputError(
            f"{name} is {quoted(value)}", f'give a rate per person-year from 0 to {MAX_RATE:,}, such as 0.015 or "1.5%"'
        )
    return number


def _moment(value: Any, info: ValidationInfo) -> When:
    return moment(str(info.field_name), value)


def _share(value: Any, info: ValidationInfo) -> float:
    share = fraction(str(info.field_name), value)
    if not 0 <= share <= 1:
        raise InputError(f"{info.field_name} is {value}", "it must lie between 0% and 100%")
    return share


Moment: TypeAlias = Annotated[When, BeforeValidator(_moment)]
Share: TypeAlias = Annotated[float, BeforeValidator(_share)]
TrueVe: TypeAlias = Annotated[
    float, BeforeValidator(lambda ve: efficacy("ve", ve, perfect=True)), PlainSerializer(lambda ve: f"{ve * 100:.15g}%")
]
Rate: TypeAlias = Annotated[
    float,
    PlainValidator(lambda value, info: rate(info.field_name, value)),
    PlainSerializer(lambda value: as_typed(value) if isinstance(value, PercentRate) and value >= 1 else float(value)),
]
Months: TypeAlias = Annotated[Number, Field(ge=0, le=MAX_MONTHS)]
Days: TypeAlias = Annotated[Number, Field(ge=0, le=3_650)]
People: TypeAlias = Annotated[Count, Field(le=MAX_PARTICIPANTS)]


def _key(description: str, default: Any = None) -> Any:
    return Field(default, description=description)


class Period(Section):
    """A date as `end` is the last day included. Without `end`, a period runs until the next one starts."""

    start: Moment
    end: Moment | None = None


class EnrolmentPeriod(Period):
    participants: Annotated[int, Field(strict=True, ge=0, le=MAX_PARTICIPANTS), BeforeValidator(whole_if_so)]


class IncidencePeriod(Period):
    control_rate: Rate


def spans(periods: Sequence[Period], start_date: datetime.date | None) -> list[tuple[float, float]]:
    """Each period's start and end, in months from the start of the trial."""
    starts = [month_of(period.start, start_date) for period in periods]
    return [
        (start, following if period.end is None else month_of(period.end, start_date, day_end=True))
        for period, start, following in zip(periods, starts, [*starts[1:], math.inf], strict=False)
    ]


class Pace(Section):
    """When people enrol: over `months`, or by `periods`."""

    months: Months | None = _key("The accrual period in months, at a constant rate; 0 enrols everyone at once.")
    ramp_months: Months | None = _key("The first months of that period, in which accrual rises from zero.")
    start: Moment | None = _key("The month or date at which enrolment opens.")
    periods: Annotated[tuple[EnrolmentPeriod, ...], Field(min_length=1, max_length=MAX_PERIODS)] | None = _key(
        "Rows of start, end and participants, for an accrual rate that changes."
    )

    @property
    def listed(self) -> int | None:
        """The participants of all the periods, if there are periods."""
        return sum(period.participants for period in self.periods) if self.periods else None

    def conflicts(self) -> Iterator[Conflict]:
        if self.periods:
            for key in ("months", "ramp_months", "start"):
                if getattr(self, key) is not None:
                    problem = f"{key} cannot go with periods, which already say when people enrol"
                    yield Conflict(key, problem, "remove one")
            if self.periods[-1].end is None:
                remedy = "the last period of enrolment needs one"
                yield Conflict("periods", f"periods row {len(self.periods)} has no end", remedy)
            if not self.listed:
                yield Conflict("periods", "periods enrol nobody", "give some participants")
        elif self.ramp_months and self.ramp_months > (self.months or 0):
            remedy = "months, the whole of enrolment, must be at least that"
            yield Conflict("ramp_months", f"ramp_months is {self.ramp_months:g}", remedy, ("months",))


class Enrolment(Pace):
    participants: People | None = _key("The sample size, in all arms together.")
    non_evaluable: Share = _key("The percentage of participants who are left out of the analysis set.", 0.0)
    follow_up_months: Annotated[Months, Field(gt=0)] | None = _key(
        "Each participant's follow-up ends this many months after their own enrolment."
    )


class Season(Section):
    amplitude: Share = Field(description="How far the rate swings above and below its yearly mean, such as 80%.")
    peak: Moment = Field(description="The month or date of a peak.")


class Rates(Section):
    """The control arm's hazard, in cases per person-year. `control_rate` holds wherever no period does."""

    control_rate: Rate | None = _key("The control arm's incidence per person-year: 0.015 or 1.5% is 1.5 per 100.")
    periods: Annotated[tuple[IncidencePeriod, ...], Field(min_length=1, max_length=MAX_PERIODS)] | None = _key(
        "Rows of start, end and control_rate, for a rate that changes."
    )
    seasonal: Season | None = _key("A yearly wave that multiplies the rate.")


class PlannedIncidence(Rates):
    dropout_rate: Rate = _key("Dropouts per person-year, in both arms: 0.1 is about 10% a year.", 0.0)
    lag_days: Days = _key("Cases count from this many days after enrolment.", 0.0)
    uncertainty: Annotated[Number, Field(ge=1, le=100)] = _key(
        "2 if incidence may be half or double (its 95% range).", 1.0
    )
    drift: Flag = _key("Incidence starts as written, and may then rise or fall at random.", False)


class Strength(Section):
    month: Months
    strength: Share


class Protection(Section):
    """The true VE at full strength, and how that strength changes with time since enrolment."""

    ve: TrueVe | None = _key("The true VE at full strength; by default the target.")
    prior: PriorSpec | None = _key("A prior from which each trial draws its true VE.")
    kind: Literal["leaky", "all-or-nothing"] = _key("Whether everyone is partly protected, or some fully.", "leaky")
    ramp_days: Days = _key("Days over which protection builds up.", 0.0)
    half_life_months: Annotated[Months, Field(gt=0)] | None = _key("Months in which protection halves.")
    curve: Annotated[tuple[Strength, ...], Field(min_length=1, max_length=MAX_PERIODS)] | None = _key(
        "Rows of month since enrolment and strength of protection."
    )

    def conflicts(self) -> Iterator[Conflict]:
        if self.ve is not None and self.prior is not None:
            yield Conflict("ve", "ve cannot go with prior", "give one true VE, or a prior to draw it from")
        if self.curve and (self.ramp_days or self.half_life_months):
            yield Conflict("curve", "curve cannot go with ramp_days or half_life_months", "remove one")
        for row, (before, after) in enumerate(pairwise(self.curve or ()), 2):
            if after.month <= before.month:
                yield Conflict(
                    "curve", f"curve row {row} is at month {after.month:g}", f"it must come after row {row - 1}"
                )


class Region(Section):
    """A region that gives no enrolment or incidence has the plan's."""

    name: Annotated[str, Field(min_length=1, max_length=200)]
    participants: People | None = None
    enrolment: Pace | None = None
    incidence: Rates | None = None

    @property
    def size(self) -> int | None:
        return self.participants or (self.enrolment.listed if self.enrolment else None)


class Goal(Section):
    """The time by which the final analysis is wanted: on average, or with `probability`."""

    by: Moment = Field(description="The month, date or year by which the final analysis is wanted.")
    probability: Probability | None = _key("The probability of having its cases by then; if left out, about 50%.")


class Scenario(Section):
    """The keys that say who enrols when, and how fast cases come. `EndpointPlan` has them all."""

    start_date: Annotated[datetime.date, BeforeValidator(lambda value: one_date("start_date", value))] | None = _key(
        "The first day of enrolment. With it, results give dates as well as months."
    )
    max_months: Annotated[Months, Field(gt=0)] | None = _key(
        "The trial ends after this many months, with or without a decision."
    )
    analysis_at: Moment | None = _key("The month or date of a final analysis that is timed by the calendar.")
    enrolment: Enrolment | None = None
    incidence: PlannedIncidence | None = None
    protection: Protection | None = None
    regions: Annotated[tuple[Region, ...], Field(min_length=1, max_length=MAX_REGIONS)] | None = None
    goal: Goal | None = None

    @property
    def participants(self) -> int | None:
        if self.regions:
            return sum(region.size or 0 for region in self.regions)
        return (self.enrolment.participants or self.enrolment.listed) if self.enrolment else None

    @property
    def follow_up_months(self) -> float | None:
        """How long after enrolment each person's time at risk ends, if it does."""
        return self.enrolment.follow_up_months if self.enrolment else None

    @property
    def analysis_month(self) -> float | None:
        """Months from the start to the final analysis, where the calendar sets its time."""
        return None if self.analysis_at is None else deadline("analysis_at", self.analysis_at, self.start_date)

    def conflicts(self) -> Iterator[Conflict]:
        yield from self._analysis_conflicts()
        yield from self._size_conflicts()
        if self.follow_up_months and self.incidence and self.incidence.lag_days >= self.follow_up_months * DAYS_A_MONTH:
            problem = (
                f"enrolment.follow_up_months is {self.follow_up_months:g}, which ends before incidence.lag_days, "
                f"{self.incidence.lag_days:g}, so no case could count"
            )
            yield Conflict("enrolment.follow_up_months", problem, "both run from enrolment")
        tables: dict[str, Pace | Rates | None] = {"enrolment": self.enrolment, "incidence": self.incidence}
        for row, region in enumerate(self.regions or (), 1):
            tables |= {f"regions[{row}].enrolment": region.enrolment, f"regions[{row}].incidence": region.incidence}
        for where, table in tables.items():
            try:
                yield from _timing_mistakes(where, table, self.start_date) if table else ()
            except InputError as error:
                yield Conflict(where, f"{where}: {error}", others=("start_date",))
        if self.goal and isinstance(self.goal.by, datetime.date) and not self.start_date:
            problem = f"goal.by is the date {self.goal.by}, which needs start_date at the top of the plan"
            yield Conflict("goal.by", problem, others=("start_date",))

    def _analysis_conflicts(self) -> Iterator[Conflict]:
        key = "analysis_at"
        try:
            month = self.analysis_month
        except InputError as error:
            yield Conflict(key, f"{key}: {error}", others=("start_date",))
            return
        if month is not None and month <= 0:
            yield Conflict(key, f"{key} is {self.analysis_at}", "it must come after the start of enrolment")
        if month and self.max_months and month > self.max_months:
            yield Conflict(key, f"{key} is beyond max_months, {self.max_months:g}", "remove max_months, or raise it")
        if month and self.goal:
            yield Conflict(
                "goal", f"goal cannot go with {key}, whose sample size is found from the power", "remove one"
            )

    def _size_conflicts(self) -> Iterator[Conflict]:
        """Numbers of participants that are missing, or that disagree with the sum of their regions or periods."""
        for row, region in enumerate(self.regions or (), 1):
            key, where = f"regions[{row}].participants", f"regions row {row} ({quoted(region.name)})"
            listed = region.enrolment.listed if region.enrolment else None
            if not region.size:
                yield Conflict(key, f"{where} needs participants")
            elif listed and listed != region.size:
                yield Conflict(key, f"{where}: participants is {region.size:,}, but its periods add up to {listed:,}")
        if self.enrolment:
            parts, total = ("regions", self.participants) if self.regions else ("periods", self.enrolment.listed)
            given = self.enrolment.participants
            if given and total and given != total:
                problem = f"enrolment.participants is {given:,}, but the {parts} add up to {total:,}"
                yield Conflict("enrolment.participants", problem, "correct or remove it", ("regions",))


def _timing_mistakes(where: str, table: Pace | Rates, start_date: datetime.date | None) -> Iterator[Conflict]:
    """Periods that are out of order, overlap or leave a gap, and enrolment that starts before the trial."""
    periods, key = table.periods or (), f"{where}.periods"
    # Where control_rate is missing, nothing says what happens between the periods.
    gapless = isinstance(table, Rates) and table.control_rate is None
    fill, rate_key = "or give incidence.control_rate for the time outside the periods", (f"{where}.control_rate",)
    last_start = last_end = 0.0
    for row, (period, (start, end)) in enumerate(zip(periods, spans(periods, start_date), strict=True), 1):
        if row > 1 and start <= last_start:
            yield Conflict(key, f"{key} row {row} starts no later than row {row - 1}", "list the periods in order")
        elif row > 1 and start < last_end:
            yield Conflict(key, f"{key} row {row} overlaps row {row - 1}", "an end date is the last day included")
        elif gapless and start > last_end:
            yield Conflict(key, f"{key} leave a gap before row {row}", f"close it, {fill}", rate_key)
        if end <= start and period.end is not None:
            yield Conflict(key, f"{key} row {row} does not end after it starts")
        last_start, last_end = start, end
    if gapless and periods and last_end < math.inf:
        yield Conflict(key, f"{key} do not say what follows row {len(periods)}", f"leave out its end, {fill}", rate_key)
    if isinstance(table, Rates) and table.seasonal:
        month_of(table.seasonal.peak, start_date)  # refuses a date with no start_date
    if isinstance(table, Pace) and month_of(periods[0].start if periods else table.start or 0, start_date) < 0:
        yield Conflict(where, f"{where} starts before start_date, {start_date}")
