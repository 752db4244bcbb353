"""The notes and the methods paragraphs that go with one endpoint's monitoring."""

from collections.abc import Iterator

import numpy as np

from casesplit.core.content import Advice, Detail
from casesplit.core.prose import analyses_numbered
from casesplit.core.rounding import listing, stated
from casesplit.designs.design_tables import shows_posterior
from casesplit.monitoring.conditional_power import NormalConditionalPower
from casesplit.monitoring.decision import LAST_ROW_WITH_REPEATED_P, ROWS_WITH_REPEATED_P
from casesplit.monitoring.findings import Findings
from casesplit.monitoring.harm import is_watched
from casesplit.monitoring.monitor_text import advice

_MOST_LISTED = 10


def notes(run: Findings, stopped_at: int | None = None) -> list[str]:
    """What a reader needs to know of the boundaries, the data and the checks for harm.

    `stopped_at` is the last analysis, from 0, of a trial that was ended where its boundaries did not require it.
    """
    return [*advice(run), *_boundary_notes(run, stopped_at), *_data_notes(run), *_harm_notes(run), *run.looks.notes]


def _boundary_notes(run: Findings, stopped_at: int | None) -> Iterator[str]:
    plan, look = run.design.plan, run.deciding_look if stopped_at is None else stopped_at
    kind, is_over = "approximate" if run.by_p_value.any() else "exact", run.ended or stopped_at is not None
    if run.tested == len(run.bounds):
        analyses = "performed"
    else:
        analyses = "performed and those planned but not reached" if is_over else "performed and still planned"
    if run.alpha > 0:
        yield Detail(
            f"The {kind} type I error of the analyses {analyses} is {run.alpha:.4g}; the plan allows {run.judged_at:g}."
        )
    if shows_posterior(plan):
        yield Detail(f"The prior for the posterior probabilities is {plan.prior.describe()}.")
    if tightened := np.flatnonzero(run.at_plan_alpha.tightened[: len(run.bounds)]).tolist():
        yield (
            f"To control the type I error, the {plan.effect.boundary} at {analyses_numbered(tightened)} is stricter "
            "than the plan's own rule would make it."
        )
        if not plan.as_written:
            yield Advice("To follow the rule regardless, write as_written = true in the plan.")
    if run.borrowing:
        yield from run.borrowing.notes()
        if not run.threshold_gives_the_decision:
            yield "The table of weights applies the threshold alone; the decision follows the plan's whole rule."
    if run.continuation and not is_over and plan.analysis_at is not None:
        yield (
            "The final analysis is at a fixed date. Conditional power and the remaining boundaries assume that it "
            f"will have {run.bounds.cases[-1]:,} cases."
        )
    if run.observed.after_withdrawal:
        yield (
            "Cases have been withdrawn, so the final analysis has fewer than an earlier one. It is tested alone, at "
            "the alpha that the earlier analyses left."
        )
    if overruled := [row for row, decision in enumerate(run.decisions[:look]) if decision == "futility"]:
        yield f"The trial continued after crossing the non-binding futility boundary at {analyses_numbered(overruled)}."
    if run.adjusted and (run.adjusted.lower > plan.null_ve) != (run.decision == "success"):
        yield Detail(
            f"The stage-wise {stated(run.level)} interval disagrees with the decision, because it corresponds to a "
            f"one-sided alpha of {(1 - run.level) / 2:.4g} with non-binding boundaries ignored. The decision follows "
            f"the plan's rule, whose type I error is {run.alpha:.4g}."
        )


def _data_notes(run: Findings) -> Iterator[str]:
    plan, table, harm = run.design.plan, run.looks, run.design.harm
    if run.tested > ROWS_WITH_REPEATED_P:
        yield Detail(
            f"With more than {ROWS_WITH_REPEATED_P} rows, a repeated p-value is given only at the deciding analysis, "
            f"and only up to row {LAST_ROW_WITH_REPEATED_P:,}."
        )
    if plan.success.test == "poisson" and table.participants and table.primary is None and table.se is None:
        yield "The table has no log_ratio, so the Poisson model compares the arms' risks, with no covariates."
    if (both := table.safety_only & table.marked_final).any():
        yield f"Row {both.argmax() + 1} is marked final, but a safety review cannot be the final analysis."
    if run.deciding_look < table.cases.size - 1:
        yield (
            f"The data after analysis {run.deciding_look + 1} are follow-up (overrun): they are not tested, and "
            "cannot change the result of the test."
        )
    blank = np.flatnonzero(np.isnan(table.time[0])).tolist() if table.time else []
    if blank and blank != [run.deciding_look]:  # the conclusion speaks for that one
        yield f"No person-time was given at {analyses_numbered(blank)}, so the planned {plan.ratio:g}:1 is assumed."
    if table.harm and harm and harm.counts_primary and plan.total is None:
        yield (
            f"The total of {run.design.total:,} cases assumes a harm boundary on the primary endpoint's cases, but the "
            "table gives separate harm cases."
        )
        yield Advice('If the harm boundary is meant to monitor other cases, write watches = "other" under [harm].')
    if table.log_ratio is not None and plan.success.test == "exact" and not run.analyses:
        yield "The table's log_ratio and se were not used, since the plan decides by the exact test."


def _harm_notes(run: Findings) -> Iterator[str]:
    rule, harm = run.design.harm, run.harm
    if rule is None:
        if run.looks.harm:
            yield "The table's harm cases were not tested, since the plan has no harm boundary."
    elif harm is None:
        yield Advice("To check the harm boundary, give a table with vaccine_harm_cases and control_harm_cases.")
    elif harm.at_every_case:
        yield Detail(rule.describe())
    else:
        counts = [f"{cases:,}" for cases in np.unique(harm.cases[is_watched(rule, harm.cases)]).tolist()]
        checked = f"Here it was checked only at {listing(counts, _MOST_LISTED)} cases"
        yield (
            f"The plan checks for harm at every case from {rule.cases[0]:,} to {rule.cases[-1]:,}, each time at a "
            f"one-sided level of {rule.tail:.15g}. {checked if counts else 'No analysis has that many cases yet'}; a "
            "crossing between analyses can be seen only in the participants' records."
        )


def methods(run: Findings, *, ahead: bool = True) -> Iterator[str]:
    """A report's paragraphs on the figures that it has. Without `ahead`, it has no conditional power."""
    plan, by_p_value = run.design.plan, run.by_p_value.any()
    has_futility = plan.futility_rule is not None
    yield "Boundaries were recomputed for the actual cases and person-time ratio at each analysis."
    if by_p_value:
        futility = " Futility was judged on the same statistic." if has_futility and run.analyses else ""
        yield (
            f"The p-value of the prespecified analysis was compared with the nominal alpha.{futility} If an arm has no "
            "case, the exact test of the same design replaces a model."
        )
    if ahead and run.continuation:
        figures = "Conditional power and predictive probabilities" if shows_posterior(plan) else "Conditional power"
        how = "exactly, with the person-time ratio unchanged"
        if isinstance(run.continuation, NormalConditionalPower):
            how = "by normal theory, with information growing in proportion to the cases"
        were = "were" if shows_posterior(plan) else "was"
        yield f"{figures} {were} computed {how}, assuming that the remaining analyses occur as planned."
    if not run.looks.cases.any():
        return
    if (run.nominal_alphas[: run.deciding_look + 1] > 0).any():
        yield (
            "The alpha-adjusted (repeated) confidence interval has the level 1 - 2a, where a is the nominal alpha. "
            "A repeated p-value is the smallest overall alpha at which its analysis would reject the null hypothesis."
        )
    if run.adjusted:
        how, futility = "exactly", " The interval keeps its coverage whether or not the futility boundary is obeyed."
        if by_p_value:
            how, futility = "by normal theory", " They ignore the futility boundary."
        yield (
            f"The stage-wise p-value, confidence interval and median-unbiased estimate were computed {how}."
            + (futility if has_futility and (by_p_value or not run.design.binding) else "")
        )
    if run.deciding_look not in run.analyses:
        yield "The confidence sequence is a Jeffreys mixture of likelihood ratios, and is valid at any stopping time."
    if shows_posterior(plan):
        yield f"The prior for the posterior figures is {plan.prior.describe()}."
