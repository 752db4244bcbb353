"""A plan's assumptions about enrolment, incidence, dropout and protection, in words."""

import math
from collections.abc import Sequence

from scipy import special

from casesplit.accrual.population import Site, StudyPopulation
from casesplit.accrual.trial import TrialScenario
from casesplit.core.content import Advice, DetailedAdvice
from casesplit.core.effect_scale import EffectScale
from casesplit.core.errors import option
from casesplit.core.rounding import counted, duration, listing, number, risk, stated
from casesplit.plan.scenario import DAYS_A_MONTH, MAX_MONTHS

MONTHS_NOTE = "Months are counted from the start of the trial; a month is a twelfth of 365.25 days."
RANGES_ADVICE = DetailedAdvice("For the ranges of the dates, simulate the plan.")
MODEL = (
    "Participants enrol independently, following the accrual curve of their region. Each is at risk from the day on "
    "which their cases start to count until they become a case, drop out or complete follow-up, so the cohort is "
    "depleted by its cases. The hazard in the control arm is the incidence at that calendar time. In the vaccine arm "
    "it is reduced by the protection at that time since enrolment."
)


def true_ve(people: StudyPopulation, effect: EffectScale) -> str:
    """Such as: a true VE of 60%."""
    if people.ve is None:
        return f"a true {effect.noun} drawn from the prior {people.protection.prior}"
    return f"a true {effect.noun} of {effect.stated(people.ve)}{' at full strength' if _changes(people) else ''}"


def counted_case(count: str) -> str:
    """The kind of case that sets the time of the analyses, in the singular."""
    return "control case" if count == "control" else "case"


def within(people: StudyPopulation) -> str:
    """How long the trial can last: "within 24 months", or "ever"."""
    return f"within {duration(people.horizon, 'months')}" if people.horizon < MAX_MONTHS else "ever"


def scenario(people: StudyPopulation, names: Sequence[str] = ()) -> str:
    """The assumptions, as one sentence. `names` are those of the plans that they are for."""
    return _sentence("Assumptions", names, _clauses(people))


def _sentence(heading: str, names: Sequence[str], clauses: Sequence[str]) -> str:
    whose = f" for {listing(names)}" if names else ""
    return f"{heading}{whose}: {'; '.join(clauses)}."


def _clauses(people: StudyPopulation) -> list[str]:
    """Each assumption in words, with its unit: the enrolment, then the incidence, then the rest."""
    parts = [_enrolment(people.sites), _incidence(people)]
    if people.spread:
        factor = math.exp(people.spread * special.ndtri(0.975))
        parts.append(f"incidence uncertain by a factor of {number(factor)} either way (95% range, lognormal)")
    if people.drift:
        parts.append("incidence that may rise or fall from that level over time")
    if people.follow_up < math.inf:
        parts.append(f"each participant followed for {duration(people.follow_up, 'months')}")
    parts.append(f"dropout of {per_100_years(people.dropout_rate)}" if people.dropout_rate else "no dropout")
    delay = f"{duration(round(people.lag * DAYS_A_MONTH, 6), 'days')} after " if people.lag else ""
    parts.append(f"cases counted from {delay}enrolment")
    if people.evaluable < 1:
        parts.append(f"{stated(1 - people.evaluable)} of participants not evaluable")
    parts.append(f"{people.protection.kind} protection that {_changes(people) or 'does not wane'}")
    if people.horizon < MAX_MONTHS:
        parts.append(f"a trial of at most {duration(people.horizon, 'months')}")
    return parts


def per_100_years(rate: float, digits: int = 4) -> str:
    """A rate per person-year, as reports give it: "1.3 per 100 person-years"."""
    return f"{number(100 * rate, digits)} per 100 person-years"


def chance_only(people: StudyPopulation) -> list[str]:
    """A warning that the ranges of dates take the incidence as known; empty if they do not."""
    if people.uncertain_incidence:
        return []
    return [
        "The ranges allow only for chance.",
        Advice(f"To allow for incidence that changes, use {option('drift', True)}."),
    ]


def _enrolment(sites: Sequence[Site]) -> str:
    first, last = min(site.months[0] for site in sites), max(site.months[-1] for site in sites)
    if last - first <= 1e-6:
        text = f"everyone enrolled at {f'month {number(first)}' if first else 'the start'}"
    elif first:
        text = f"enrolment from month {number(first)} to month {number(last)}"
    else:
        text = f"enrolment over {duration(last, 'months')}"
    return f"{text} in {counted(len(sites), 'region')}" if len(sites) > 1 else text


def _incidence(people: StudyPopulation) -> str:
    """The control arm's incidence. One that is constant is also given as the attack rate over a year."""
    rates = [rate for site in people.sites for rate in site.hazard.rates[_first_rate(site) :]]
    lowest = f"{number(100 * min(rates))} to " if min(rates) < max(rates) else ""
    text = f"control-arm incidence of {lowest}{per_100_years(max(rates))}"
    if any(site.hazard.amplitude for site in people.sites):
        return f"{text}, with a seasonal wave"
    if lowest or people.drift:
        return text
    return f"a constant {text} (an attack rate of {risk(-math.expm1(-rates[0]))} a year)"


def _first_rate(site: Site) -> int:
    """The position of the rate that holds at the start."""
    return int((site.hazard.starts <= 0).sum()) - 1


def _changes(people: StudyPopulation) -> str:
    """How protection changes with time, such as "halves every 12 months"; empty if it is constant."""
    protection = people.protection
    if protection.curve:
        return "follows the plan's curve"
    changes = [f"builds up over {duration(protection.ramp_days, 'days')}"] if protection.ramp_days else []
    if protection.half_life_months:
        changes.append(f"halves every {duration(protection.half_life_months, 'months')}")
    return " and then ".join(changes)


def assumptions(trial: TrialScenario, heading: str = "Assumptions") -> list[str]:
    """A sentence for each distinct set of assumptions, naming its endpoints. It is short if only incidence differs."""
    names_by_clauses: dict[tuple[str, ...], list[str]] = {}
    for name in trial.disease_of:
        names_by_clauses.setdefault(tuple(_clauses(trial.people(name))), []).append(name)
    (first, names), *others = names_by_clauses.items()
    if not others:
        return [_sentence(heading, (), first)]
    _, first_incidence, *_ = first
    sentences = [_sentence(heading, names, first)]
    for clauses, names in others:
        enrolment, incidence, *rest = clauses
        if (enrolment, first_incidence, *rest) == first:
            sentences.append(f"For {listing(names)} they are the same, but with {incidence}.")
        else:
            sentences.append(_sentence(heading, names, clauses))
    return sentences
