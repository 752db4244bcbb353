"""How cases and time were counted, and what VE is, in words."""

from casesplit.cohorts.estimation import Choices
from casesplit.cohorts.follow_up import FollowUp
from casesplit.cohorts.modelled import Modelled
from casesplit.core.errors import option
from casesplit.core.rounding import counted, listing
from casesplit.inference.analysis import Analysis


def counting(follow_up: FollowUp, choices: Choices, *, with_cut: bool = True) -> list[str]:
    """Sentences on which cases and time count: the window, any limit, crossover or blackout, and the data cut."""
    if not choices.has_person_time:
        return []
    sentences = [_window(follow_up)]
    if follow_up.limit < float("inf"):
        sentences.append(f"Follow-up ends {_length(follow_up.limit, follow_up)} after {follow_up.records.origin}.")
    if follow_up.records.vaccinated is not None:
        lag = f", and as vaccinated from {_length(follow_up.lag, follow_up)} after it" if follow_up.lag else ""
        sentences.append(
            f"A participant counts as a control until vaccination{lag}. Those who crossed over are at risk in both "
            "arms, and N is the size of the original arm."
        )
    if follow_up.records.doses is not None:
        first = f"{counted(follow_up.lag, 'day')} after each dose" if follow_up.lag else "the day of each dose"
        sentences.append(
            f"Only the risk windows count, from {first} to {counted(follow_up.risk_window, 'day')} after it, both "
            f"included."
        )
    if follow_up.records.blackout is not None:
        sentences.append("Nobody is at risk during their blackout.")
    if follow_up.cut and with_cut:
        why = f", the day of case {choices.cut_at_case:,}" if choices.cut_at_case else ""
        cases = counted(follow_up.intervals.case.sum(), "case")
        sentences.append(f"The data were cut on {follow_up.cut}{why}, with {cases} up to and including that day.")
    return sentences


def _length(time: float, follow_up: FollowUp) -> str:
    """A length of time in the table's unit, such as "14 days"."""
    unit = follow_up.records.time_unit.removesuffix("s") or "time unit"
    return f"{time:.6g} {unit}{'' if time == 1 else 's'}"


def _window(follow_up: FollowUp) -> str:
    """The sentence on when a participant is at risk, for this shape of table."""
    lag, outcomes = follow_up.lag, follow_up.records.outcomes
    origin = follow_up.records.origin
    wait = f", but not until {_length(lag, follow_up)} after {origin}" if lag else ""
    if outcomes.until is not None:
        return f"Every onset is an episode, and a participant stays at risk to the end of follow-up{wait}."
    if outcomes.start is not None:
        ends = (
            "from its first day to its last, both included" if outcomes.inclusive else "after its start, up to its end"
        )
        return f"Each row is at risk {ends}{wait}. Time between a participant's rows is not at risk."
    if outcomes.dose is None and "time" not in follow_up.records.columns:
        return "Each participant counts as one unit of person-time."
    if outcomes.dose is None:
        if not lag:
            return "Person-time is the follow-up time."
        counted_time = f"{'over' if outcomes.inclusive else 'at least'} {_length(lag, follow_up)}"
        return f"A case counts if its time is {counted_time}. Person-time is the follow-up beyond that."
    first = f"{_length(lag, follow_up)} after {origin}" if lag else origin
    days = f"last day - first day{' + 1' if outcomes.inclusive else ''}"
    return f"Cases count from {first}, that day included. Days at risk = {days}."


def doubt_about_origin(follow_up: FollowUp) -> str:
    """Cases mostly count from some days after the last dose. This says so where they count from something else."""
    records = follow_up.records
    if not (follow_up.lag and records.later_dose):
        return ""
    return (
        f"Cases count from {_length(follow_up.lag, follow_up)} after {records.origin}, and not after "
        f"{records.later_dose}. To count from that dose, give {option('dose', records.later_dose)}."
    )


def formula(analysis: Analysis, choices: Choices) -> str:
    """The footnote that defines VE."""
    if not isinstance(analysis, Modelled):
        return analysis.efficacy.formula
    within = f", stratified by {listing(choices.strata)}" if choices.strata else ""
    return f"{analysis.settings.effect.defined_as(analysis.ratio_name)}{within}."


def cox_terms(choices: Choices) -> str:
    strata = f", stratified by {listing(choices.strata)}" if choices.strata else ""
    clock = "calendar time" if choices.calendar else "follow-up time"
    return f"on {clock}{strata}, with {choices.ties.capitalize()}'s method for ties"


def not_counted(follow_up: FollowUp) -> list[str]:
    """The note on cases in the data that fall outside the time at risk, if any do."""
    cases = follow_up.uncounted_cases
    return [f"Not counted: {counted(cases, 'case')} at a time when the participant was not at risk."] if cases else []
