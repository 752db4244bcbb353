"""One endpoint's analyses, which the graphical test may judge at any of the alphas that the endpoint can get."""

import datetime
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from casesplit.core.arrays import Bools, Floats, floats
from casesplit.monitoring.endpoint_monitoring import Monitoring
from casesplit.monitoring.observed_schedule import RecordedAnalysis
from casesplit.sequential.multiplicity import steps
from casesplit.sequential.repeated import least_alpha


@dataclass(frozen=True)
class RecordedDecision:
    """An endpoint's decision at one cut, as a trial's record keeps it. Format 1 has only the first six fields.

    Attributes:
        alpha: What the endpoint held, which may be 0.
        judged_at: The alpha of this cut's boundaries: that held, or else the design's.
        success: This cut's efficacy boundary; None where it had none, as for `futility`.
        deciding_row: The row of `estimate`, from 0.
        analysis: This cut's test of the endpoint by itself, before the graph had its say.
        reported: This cut's row of the table of analyses, as the results gave it.
    """

    decision: str
    alpha: float
    adjusted_p_value: float
    judged_at: float | None
    success: int | None
    futility: int | None
    ended: bool = False
    waiting: bool = False
    look: int | None = None
    claimed_on: datetime.date | None = None
    deciding_row: int | None = None
    estimate: dict[str, Any] | None = None
    analysis: RecordedAnalysis | None = None
    reported: dict[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class SequentialTest:
    """An endpoint's group-sequential test, at any alpha.

    Attributes:
        monitor: Judges its rows at an alpha, taking the first of them as given.
        design_alpha: The alpha that it was designed for.
        alphas: All that the graph may give it, rising.
        recorded: What the trial's record holds of its first rows.
        barred: The rows that spend their alpha, but on which no rejection may rest.
        before_amendment: The test as it stood before the plan was last amended.
    """

    monitor: Callable[[float, Sequence[RecordedAnalysis]], Monitoring]
    design_alpha: float
    alphas: Floats
    recorded: Sequence[RecordedDecision] = ()
    barred: Sequence[int] = ()
    before_amendment: "SequentialTest | None" = None
    _runs: dict[float, Monitoring] = field(default_factory=dict, init=False)

    @property
    def run(self) -> Monitoring:
        """At the design's alpha."""
        return self.at_alpha(self.design_alpha)

    def at_alpha(self, alpha: float) -> Monitoring:
        """The endpoint's analyses against their boundaries at an alpha.

        A stored row never changes, and at the alpha that it was recorded with it is used as it is. When alpha is
        recycled, a working copy of it is tested again, at the boundary that the plan then in force would have given.

        The copy must not keep the boundary of a smaller alpha: later analyses would then make up the difference at a
        time that the other endpoints' data chose, which need not hold the familywise error.
        """
        if alpha not in self._runs:
            facts = [past.analysis for past in self.recorded if past.analysis and past.judged_at == alpha]
            if len(facts) < len(self.recorded):
                earlier = self.before_amendment.at_alpha(alpha).as_recorded() if self.before_amendment else []
                planned = self.monitor(alpha, earlier).as_recorded()
                facts = [_as_it_stands(past, row, alpha) for past, row in zip(self.recorded, planned, strict=False)]
            self._runs[alpha] = self.monitor(alpha, facts)
        return self._runs[alpha]

    def without_rejections_before(self, alpha: float, first_row: int) -> Monitoring:
        """As `at_alpha`, where a crossing at a barred row, or before `first_row`, does not end the test."""
        run = self.at_alpha(alpha)
        ignored = [row for row in np.flatnonzero(self._crossed(run)).tolist() if row < first_row or row in self.barred]
        if not ignored:
            return run
        analyses = [*run.recorded, *run.as_recorded()[len(run.recorded) :]]
        for row in ignored:
            analyses[row] = replace(analyses[row], decision="futility" if analyses[row].final else "continue")
        return self.monitor(alpha, analyses[: max(len(self.recorded), ignored[-1] + 1)])

    def _crossed(self, run: Monitoring) -> Bools:
        """Whether each row crossed its efficacy boundary."""
        crossed = run.successes.copy()
        past = run.recorded[: run.tested]
        crossed[: len(past)] = [analysis.decision == "success" for analysis in past]
        return crossed

    def _stopped(self, run: Monitoring) -> Bools:
        """Whether harm, or binding futility at an earlier row, rules out rejection at each row."""
        stopped = run.harm_signals[: run.tested].cumsum() > 0
        if run.design.binding:
            futile = np.array([analysis.decision == "futility" for analysis in run.as_recorded()[: run.tested]])
            stopped[1:] |= futile.cumsum()[:-1] > 0
        return stopped

    def _eligible(self, run: Monitoring) -> Bools:
        """Whether a rejection may rest on each row."""
        return np.asarray(~self._stopped(run) & ~np.isin(np.arange(run.tested), self.barred))

    def crossing(self, alpha: float, first_row: int = 0) -> int | None:
        """The row, from `first_row` on, by which it has crossed at this alpha and at every larger one it may get.

        Whole-number boundaries can narrow at one analysis as alpha grows, because an earlier one then spends more.
        Which alpha an endpoint gets depends on the other endpoints' data, so the graph is valid only if success at
        one alpha implies success at the larger ones.
        """

        def first_success(run: Monitoring) -> int | None:
            rows = np.flatnonzero((self._crossed(run) & self._eligible(run))[first_row:])
            return first_row + int(rows[0]) if rows.size else None

        def same_boundaries(one: Monitoring, other: Monitoring) -> bool:
            return np.array_equal(one.bounds.success, other.bounds.success)

        if first_success(self.at_alpha(alpha)) is None:
            return None
        runs = steps(np.append(alpha, self.alphas[self.alphas > alpha]), self.at_alpha, same_boundaries)
        rows = [row for run in runs.values() if (row := first_success(run)) is not None]
        return max(rows) if len(rows) == len(runs) else None

    def has_analysis_to_come(self, alpha: float) -> bool:
        """Whether it is short of its final analysis, and neither harm nor binding futility has stopped it."""
        run = self.at_alpha(alpha)
        if run.tested == len(run.bounds) or (run.harm and run.harm.signal):
            return False
        return not (run.design.binding and any(row.decision == "futility" for row in run.as_recorded()))

    def repeated_p_values(self, alpha: float) -> Floats:
        """Of each row up to the final one. They do not depend on `alpha`, which says which run's work to share."""
        values = self.at_alpha(alpha).repeated_p_values.copy()
        if self.before_amendment:  # for format 1, which did not record them
            earlier = self.before_amendment.repeated_p_values(alpha)[: values.size]
            values[: earlier.size] = earlier
        return values

    def eligible_p_values(self, alpha: float) -> Floats:
        """The repeated p-values, with 1 at the rows on which no rejection may rest."""
        return floats(
            np.where(self._eligible(self.at_alpha(alpha)), np.nan_to_num(self.repeated_p_values(alpha), nan=1), 1)
        )

    def p_value(self, alpha: float) -> float:
        """The least alpha at which its null is rejected by now. It is within `alpha` exactly when it crosses there."""
        least = float(self.eligible_p_values(alpha).min())
        if (least <= alpha) == (self.crossing(alpha) is not None):
            return least
        return least_alpha(lambda tried: self.crossing(tried) is not None, alpha)


def _as_it_stands(past: RecordedDecision, planned: RecordedAnalysis, alpha: float) -> RecordedAnalysis:
    """A recorded row at `alpha`: the record's facts, and for the rest what the plan gives."""
    if (stored := past.analysis) is None:
        return _from_format_1(past, planned, alpha)
    if past.judged_at == alpha:
        return stored
    return replace(planned, tested=stored.tested, final=stored.final, repeated_p_value=stored.repeated_p_value)


def _from_format_1(past: RecordedDecision, planned: RecordedAnalysis, alpha: float) -> RecordedAnalysis:
    """Format 1 kept a row's boundaries, and the graph's decision in place of the row's. The plan gives the rest."""
    tested = planned.tested or past.success is not None
    if past.judged_at != alpha:
        return replace(planned, tested=tested)
    decision = planned.decision
    if tested and past.decision in ("success", "futility"):
        decision = past.decision
    elif decision == "futility" and not planned.final:
        decision = "continue"
    elif decision == "success" and past.alpha > 0 and not past.waiting:
        decision = "futility" if planned.final else "continue"
    return replace(planned, tested=tested, success=past.success, futility=past.futility, decision=decision)
