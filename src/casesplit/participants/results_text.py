"""A cohort's analysis in words and tables."""

import math
from typing import TYPE_CHECKING

from casesplit.core.rounding import counted, number, p_value, percent, percent_range, stated, whole
from casesplit.core.table import Column, Table
from casesplit.participants.cox import PROFILE

if TYPE_CHECKING:
    from casesplit.participants.results import Cohort


def summary(result: "Cohort") -> str:
    follow_up = result.follow_up
    said = f"Of {counted(follow_up.records.chosen.size, 'row')}, {whole(result.totals[2].sum())} were analysed"
    said += f", with the data cut on {follow_up.cut}." if follow_up.cut else "."
    findings = [result.risks, None if result.choices.windows is None else result.waning]
    return " ".join([said, result.analysis.summary(), *(part.summary() for part in findings if part)])


def tables(result: "Cohort") -> list[Table]:
    def disposition(each: "Cohort") -> Table:
        named = len(result.cohorts) > 1 or each.follow_up.population.outside.any()
        return each.follow_up.disposition_table("Disposition" + f": {each.follow_up.population.name}" * bool(named))

    extras = [table for part in result.extras() for table in part.tables()]
    return [*map(disposition, result.cohorts), *result.analysis.tables(), _models(result), _tests(result), *extras]


def _models(result: "Cohort") -> Table:
    named = {
        "Cox, stratified" if result.choices.strata else "Cox": result.cox,
        "Cox, adjusted": result.adjusted_cox,
        "Poisson, robust": result.poisson,
    }
    fitted = {name: vars(model) for name, model in named.items() if model}
    data = {"model": list(fitted), **{key: [model[key] for model in fitted.values()] for key in vars(result.cox)}}
    columns = [
        Column("Model", "model"),
        Column("VE", "ve", percent),
        Column(f"{stated(result.settings.level)} confidence interval", ("lower", "upper"), percent_range),
        Column("Limits by", "method"),
        Column("Log ratio", "log_hazard_ratio", number),
        Column("Standard error", "se", number),
        Column(f"p-value against {stated(result.settings.null)}", "p_value", p_value),
    ]
    return Table("Regression models", data, columns)


def _tests(result: "Cohort") -> Table:
    tests = [result.log_rank, result.waning.test]
    data = {
        "test": ["Log-rank: VE is 0", "Constant efficacy"],
        "alternative": ["VE above 0", "VE falls with time"],
        **{key: [getattr(test, key) for test in tests] for key in ("chi_square", "p_value", "two_sided_p_value")},
    }
    columns = [
        Column("Test", "test"),
        Column("Chi-square", "chi_square", number),
        Column("Two-sided p-value", "two_sided_p_value", p_value),
        Column("One-sided p-value", "p_value", p_value),
        Column("For", "alternative"),
    ]
    return Table("Tests", data, columns)


def _convention(result: "Cohort") -> str:
    lag, outcomes = result.follow_up.lag, result.follow_up.records.outcomes
    if outcomes.dose is None:
        when = "after that day" if outcomes.inclusive else "from that time on"
        less = f", less the lag of {lag:g}; a case counts {when}" if lag else ""
        return f"Person-time is the follow-up time, in the table's own unit{less}."
    first = f"the dose date plus {counted(lag, 'day')}" if lag else "the dose date"
    return (
        f"Cases count from {first}, that day included. Person-time is in days: the date of the case, the end of "
        f"follow-up or the data cut, whichever is first, minus that date{', plus 1' if outcomes.inclusive else ''}."
    )


def _cut(result: "Cohort") -> list[str]:
    date, wanted = result.follow_up.cut, result.choices.cut_at_case
    if date is None:
        return []
    why = f", the day of case {wanted:,}" if wanted else ""
    cases = counted(result.totals[0].sum(), "case")
    return [f"The data were cut on {date}{why}. Every case of that day counts, which makes {cases}."]


def _cox_terms(result: "Cohort") -> str:
    choices = result.choices
    strata = f", stratified by {' and '.join(choices.strata)}" if choices.strata else ""
    clock = "calendar time, each participant entering when the lag ends" if choices.calendar else "follow-up time"
    return f"on {clock}{strata}, with {choices.ties.capitalize()}'s method for ties"


def _adjustments(result: "Cohort") -> list[str]:
    choices, said = result.choices, []
    terms = [*choices.covariates, *choices.factors]
    if result.adjusted_cox:
        said.append(f"The adjusted Cox model adds {', '.join(terms)}.")
    if result.poisson:
        added = ", ".join(dict.fromkeys([*terms, *choices.strata]))
        said.append(
            "The Poisson model has a robust (sandwich) variance and the log of person-time as its offset"
            + (f", and adjusts for {added}." if added else ".")
        )
    return said


def notes(result: "Cohort") -> list[str]:
    said = [*result.follow_up.records.notes, _convention(result), *_cut(result)]
    plain = " The case split is not stratified." if result.choices.strata else ""
    said += [f"The Cox model and log-rank test are {_cox_terms(result)}.{plain}", *_adjustments(result)]
    if result.cox.method == PROFILE:
        said.append("One arm has no case while both are at risk, so the Cox limit is from the profile likelihood.")
    elif math.isnan(result.cox.ve):
        said.append("No case arose while both arms were at risk in its stratum, so the Cox model has no estimate.")
    if any(model and math.isnan(model.ve) for model in (result.adjusted_cox, result.poisson)):
        said.append("The adjusted and Poisson models need a case in each arm.")
    return [*said, *(note for part in result.extras() for note in part.notes()), *result.analysis.notes()]


def methods(result: "Cohort") -> list[str]:
    cox = (
        f"VE was also estimated as one minus the hazard ratio from a Cox model {_cox_terms(result)}. Its limits are "
        "Wald's or, where an arm had no case, from the profile likelihood. The log-rank test used the same risk sets. "
        "Constant efficacy was tested by the score test for a log hazard ratio that is linear in follow-up time."
    )
    said = [
        " ".join([_convention(result), *_cut(result)]),
        *result.analysis.methods(),
        " ".join([cox, *_adjustments(result)]),
        *result.incidence.methods(),
        *(paragraph for part in result.extras() for paragraph in part.methods()),
        *result.waning.methods(),
    ]
    return list(dict.fromkeys(said))
