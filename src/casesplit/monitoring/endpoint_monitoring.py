"""One endpoint's plan applied to the analyses that happened."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from casesplit.core.percent import Percent, probability
from casesplit.core.result import Result
from casesplit.core.table import Table
from casesplit.data.looks import Looks
from casesplit.designs.characteristics import asked_ves
from casesplit.designs.endpoint_design import Design
from casesplit.monitoring import monitor_notes, monitor_tables, monitor_text
from casesplit.monitoring.findings import Findings
from casesplit.monitoring.harm import CaseRecord, HarmSignal, harm_checks
from casesplit.monitoring.observed_schedule import RecordedAnalysis, observed_schedule
from casesplit.monitoring.primary_analyses import primary_analyses, require_primary_analyses
from casesplit.sequential.bounds import MAX_CASES

MAX_MONITORED_CASES = 2 * MAX_CASES  # leaves room for the largest design to overrun


@dataclass(frozen=True, eq=False, repr=False)
class Monitoring(Findings, Result):
    """The decision at each analysis so far, with its boundaries, its confidence intervals and conditional power.

    Attributes:
        decision: The one that stands: "continue", "success" (the null hypothesis is rejected), "futility" or "harm".
        decisions: The decision at each row.
        estimate: The primary analysis at the deciding analysis, or else the latest: `ve`, `lower`, `upper`, `level`,
            `p_value` and `method`. The interval is alpha-adjusted. `estimate_at(row)` gives any other row's.
        ended: Whether the trial must stop.
        bounds: The boundaries of the analyses performed, and then of those still planned.
        nominal_alphas: The one-sided nominal level of each analysis.
        repeated_p_values: The smallest overall alpha at which each analysis would reject the null hypothesis.
        alpha: The type I error of the analyses performed and still planned.
        conditional_power: At the target VE, while the trial may continue.
        predictive_any: The probability of rejecting the null at any later analysis, averaged over the posterior.
        predictive_final: Likewise, the probability that the final split crosses the final boundary.
        adjusted: After a stop, the stage-wise `p_value`, and the `lower`, `median` and `upper` VE.
        borrowing: Under a posterior rule whose prior borrows: the posterior, type I error and power at each weight on
            the earlier evidence, and the `tipping_weight`.
    """

    @property
    def title(self) -> str:
        return "Trial monitoring"

    def summary(self) -> str:
        return monitor_text.summary(self)

    def verdict(self) -> str:
        """The conclusion without any estimate of VE, for a report that gives its own."""
        return monitor_text.summary(self, estimate=False)

    def rows(self) -> Table:
        return monitor_tables.looks(self)

    def tables(self) -> Sequence[Table]:
        level_was_chosen = not math.isclose(self.level, 1 - 2 * self.design.plan.alpha)
        return [self.rows(), *monitor_tables.further(self, other_intervals=level_was_chosen)]

    def notes(self) -> Sequence[str]:
        return monitor_notes.notes(self)

    def columns(self) -> Mapping[str, str]:
        return self.looks.columns

    def methods(self) -> Sequence[str]:
        return [
            self.design.protocol(),
            *monitor_notes.methods(self),
            *(self.borrowing.methods() if self.borrowing else []),
        ]

    def recipe(self) -> Mapping[str, str]:
        return self.design.recipe()

    def charts(self) -> Sequence[str]:
        charts = ["path"] if self.analyses else ["path", "posterior"]
        if self.continuation:
            charts.append("conditional_power")
        return [*charts, "tipping"] if self.borrowing else charts

    def subject_of(self, chart: str) -> Result:
        if chart == "tipping" and self.borrowing:
            return self.borrowing
        return self.analysis(-1) if chart == "posterior" else self

    def fields(self) -> Mapping[str, Any]:
        continuation, harm = self.continuation, self.harm
        return {
            "looks": self.rows().records(),
            "decision": self.decision,
            "deciding_look": self.deciding_look + 1,
            "information_fraction": self.information_fractions[self.deciding_look],
            "skipped_looks": [index + 1 for index in self.skipped_analyses],
            "ended": self.ended,
            "explanation": self.summary(),
            "estimate": self.estimate,
            "statistic": self.design.plan.success.test,
            "alpha": self.alpha,
            "alpha_exceeded": self.alpha_exceeded,
            "margins": [margin._asdict() for margin in self.margins] or None,
            "harm": harm and {"at_every_case": harm.at_every_case, "signal": harm.signal and asdict(harm.signal)},
            "conditional_power": self.conditional_power,
            "conditional_power_at_estimate": continuation and continuation.at_estimate,
            "conditional_power_at": continuation and [{"ve": ve, "power": continuation.power_at(ve)} for ve in self.at],
            "predictive_final": self.predictive_final,
            "predictive_any": self.predictive_any,
            "remaining_looks": monitor_tables.remaining(self).records() if continuation else [],
            "adjusted": self.adjusted,
            "prior": self.design.plan.prior.spec,
            "credible": self.posterior(self.deciding_look).interval(self.level),
            "borrowed_cases": self.posterior(self.deciding_look).borrowed_cases(),
            "borrowing": self.borrowing,
        }


def monitor_looks(
    design: Design,
    looks: Looks,
    *,
    alpha: float | None = None,
    level: Percent | None = None,
    at: Percent | Sequence[Percent] = (),
    recorded: Sequence[RecordedAnalysis] = (),
    ends_at_total: bool = True,
    has_expected_cases: bool = True,
    cases: CaseRecord | None = None,
    harm: tuple[int, HarmSignal] | None = None,
) -> Monitoring:
    """As `monitor`, for one test among several, with its design held fixed.

    Args:
        alpha: What this test may spend; by default the plan's.
        recorded: What the record holds of the first rows, at `alpha`. Later rows spend what those left.
        ends_at_total: Whether reaching the planned total makes a row final.
        has_expected_cases: Whether the design's cases are those to expect, so that there is a conditional power.
        harm: A signal that is on record, with the row from 0 that it belongs to.
    """
    plan, alpha = design.plan, alpha or design.plan.alpha
    observed = observed_schedule(design, looks, recorded=recorded, ends_at_total=ends_at_total)
    analyses = primary_analyses(plan, looks, observed.ratios)
    checks = harm_checks(design.harm, looks, observed.ratios, cases, harm)
    # Recorded boundaries belong to the alpha that they were used at.
    as_planned = plan.success.usable_alpha(design.hypothesis, alpha) == plan.alpha
    solution = design.solution_for(observed.schedule if as_planned else observed.schedule.without_record)
    chosen_level = 1 - 2 * plan.alpha if level is None else probability("level", level)
    ves = asked_ves(at)
    run = Monitoring(
        design, looks, observed, analyses, recorded, checks, solution, alpha, chosen_level, ves, has_expected_cases
    )
    require_primary_analyses(run)
    return run
