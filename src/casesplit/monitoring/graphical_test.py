"""Each endpoint's decision, from the analyses that happened and from what is on record.

The algorithm that recycles alpha is in `sequential.multiplicity`. This file feeds it, and names its outcomes.
"""

import datetime
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from casesplit.core.arrays import Floats, Ints, floats
from casesplit.core.content import as_plain
from casesplit.core.errors import InputError, quoted
from casesplit.core.percent import Percent
from casesplit.core.prose import as_heading
from casesplit.data.looks import Looks
from casesplit.designs.endpoint_design import Design
from casesplit.monitoring.analysed_with import analysed_with
from casesplit.monitoring.endpoint_monitoring import Monitoring, monitor_looks
from casesplit.monitoring.harm import CaseRecord, HarmSignal
from casesplit.monitoring.observed_schedule import RecordedAnalysis
from casesplit.monitoring.sequential_test import RecordedDecision, SequentialTest
from casesplit.sequential.multiplicity import Graph, Rejections

_AFTER_LAST_ANALYSIS = 1e9  # as a time


@dataclass(frozen=True, eq=False)
class EndpointLooks:
    """An endpoint as the graphical test needs it.

    Attributes:
        looks: Its rows; None until it has one.
        family: Which endpoints it shares alpha with.
        follows: The endpoint that it is analysed with.
        has_expected_cases: Whether the plan says how common it is. Otherwise its design's cases are only illustrative.
        cases: Each case in order, for the harm boundary.
        harm: A signal that is on record, with its row.
        recorded: What the trial's record holds of its first rows.
        standing: Its decision, where the record has settled that.
        withdrawn: The rows that counted a case which has since been withdrawn.
        label: What a sentence calls it, if not by its name.
        closed: Whether it will have no more analyses, though it has not had its final one.
        after_stop: Whether an early stop kept its last row from being final, or from being tested at all.
    """

    design: Design
    looks: Looks | None
    family: tuple[str, ...] = ()
    follows: str | None = None
    has_expected_cases: bool = True
    cases: CaseRecord | None = None
    harm: tuple[int, HarmSignal] | None = None
    recorded: Sequence[RecordedDecision] = ()
    standing: RecordedDecision | None = None
    withdrawn: Sequence[int] = ()
    label: str = ""
    closed: bool = False
    after_stop: bool = False


@dataclass(frozen=True, eq=False)
class EndpointDecision:
    """Where one endpoint stands.

    Attributes:
        decision: success, harm, futility, continue, or not tested while it has no alpha.
        alpha: What its null hypothesis was rejected with, or else what it holds now.
        ended: Whether the decision can no longer change.
        waiting: Whether its own analyses are over, so that it can succeed only if another endpoint does.
        look: The analysis, from 1, whose efficacy boundary it crossed.
        claimed_on: The date by which its null hypothesis was rejected, if the analyses have dates.
        deciding_row: From 0: the row that decided it, or else the latest that tested efficacy, or else the latest.
        estimate: Its primary analysis at that row.
        monitoring: Its analyses at that alpha, or at its design's while it has none; None until it has a row.
    """

    decision: str
    alpha: float
    ended: bool
    waiting: bool
    look: int | None
    claimed_on: datetime.date | None
    deciding_row: int
    estimate: dict[str, Any] | None
    monitoring: Monitoring | None
    test: SequentialTest | None
    _adjusted_p_value: Callable[[], float] = field(repr=False)  # put off, since it takes longer than the decision

    @property
    def adjusted_p_value(self) -> float:
        """The least overall alpha at which its null hypothesis would have been rejected by now."""
        return self._adjusted_p_value()

    @property
    def harm(self) -> HarmSignal | None:
        """Where its harm boundary was crossed, even after a success."""
        run = self.monitoring
        return run.harm.signal if run and run.harm else None

    @property
    def stopped_at(self) -> int | None:
        """From 0: its last analysis, if the trial was ended where this endpoint's boundaries did not require it."""
        return self.deciding_row if self.ended and self.monitoring and not self.monitoring.ended else None

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """Its table of analyses. A recorded row is as it was reported, and only the graph can make one a success."""
        run, test = self.monitoring, self.test
        if run is None or test is None:
            return []
        reported = [past.reported for past in test.recorded if past.reported]
        if len(reported) == run.looks.cases.size:
            return reported
        rows = run.rows().records()
        for row, p_value in zip(rows, test.repeated_p_values(run.judged_at), strict=False):
            row["repeated_p_value"] = p_value
        if run.harm and run.harm.row == len(rows):
            # The signal came after the last row, whose own decision stands.
            rows[-1]["decision"] = run.as_recorded()[-1].decision
        for row in rows:
            if self.decision == "not tested" or (row["decision"] == "success" and self.decision != "success"):
                row["decision"] = self.decision
        for row, past in zip(rows, test.recorded, strict=False):
            row |= past.reported or {"decision": past.decision, "success": past.success, "futility": past.futility}
        return rows

    def as_recorded(self, date: datetime.date) -> RecordedDecision:
        """What a trial's record keeps of it at the cut of `date`."""
        run, analysis, reported = self.monitoring, None, None
        if run and self.test and run.looks.dates is not None and run.looks.dates[-1] == np.datetime64(date):
            reported = as_plain(self.rows[-1] | {"decision": self.decision})
            analysis = self.test.at_alpha(run.judged_at).as_recorded()[-1]
            analysis = replace(analysis, repeated_p_value=reported["repeated_p_value"])
        return RecordedDecision(
            decision=self.decision,
            alpha=self.alpha,
            adjusted_p_value=self.adjusted_p_value,
            judged_at=run.judged_at if run else None,
            success=analysis.success if analysis else None,
            futility=analysis.futility if analysis else None,
            ended=self.ended,
            waiting=self.waiting,
            look=self.look,
            claimed_on=self.claimed_on,
            deciding_row=self.deciding_row,
            estimate=self.estimate,
            analysis=analysis,
            reported=reported,
        )


def _deciding_row(run: Monitoring | None, look: int | None) -> int:
    if look is not None:
        return look - 1
    return run.estimated_row if run else 0


@dataclass(frozen=True, eq=False, repr=False)
class GraphicalTest:
    """Each endpoint's decision, given its analyses and what is already on record.

    Attributes:
        entries: The endpoints, in the order of `graph`.
        alpha_of: Turns a weight into an alpha.
        level: That of the intervals which are not alpha-adjusted.
        at: Further VEs at which to give conditional power.
        names_endpoints: Whether a refusal says which endpoint it is about.
        today: The date of the cut, if decisions are recorded. No new rejection is dated before it.
        before_amendment: The test as it stood before the plan was last amended.
    """

    entries: Mapping[str, EndpointLooks]
    graph: Graph
    alpha_of: Callable[[float], float]
    level: Percent | None = None
    at: Percent | Sequence[Percent] = ()
    names_endpoints: bool = True
    today: datetime.date | None = None
    before_amendment: "GraphicalTest | None" = None

    @cached_property
    def names(self) -> list[str]:
        return list(self.entries)

    def label(self, name: str) -> str:
        """The endpoint in words, with its name where another has the same words."""
        label = self.entries[name].label
        is_shared = sum(entry.label == label for entry in self.entries.values()) > 1
        return f"{label} ({name})" if label and is_shared else label or name

    def heading(self, name: str) -> str:
        """The same as a heading. A bare name stays as the plan spells it."""
        label = self.label(name)
        return name if label == name else as_heading(label)

    @cached_property
    def dated(self) -> bool:
        """Whether every row has a date."""
        given = [entry.looks.dates for entry in self.entries.values() if entry.looks]
        return all(dates is not None and not np.isnat(dates).any() for dates in given)

    def times(self, name: str) -> Floats:
        """When each of an endpoint's rows was taken: its day, or without dates its number."""
        looks = self.entries[name].looks
        if looks is None:
            return np.zeros(0)
        if self.dated and looks.dates is not None:
            return floats(looks.dates.astype("datetime64[D]").astype(np.int64))
        return floats(np.arange(looks.cases.size))

    @cached_property
    def tests(self) -> dict[str, SequentialTest | None]:
        """Each endpoint's sequential test; None until it has a row."""
        tests: dict[str, SequentialTest | None] = {}
        # An endpoint that is analysed with another needs that one's schedule first.
        for name in sorted(self.names, key=lambda name: self.entries[name].follows is not None):
            try:
                tests[name] = self._sequential_test(name, tests)
            except InputError as error:
                raise error.within(f"endpoint {quoted(name)}") if self.names_endpoints else error from None
        return {name: tests[name] for name in self.names}

    def _sequential_test(self, name: str, others: Mapping[str, SequentialTest | None]) -> SequentialTest | None:
        entry = self.entries[name]
        if (looks := entry.looks) is None:
            return None
        if entry.follows:
            leader = others[entry.follows]
            looks = analysed_with(looks, entry.follows, leader.run if leader else None)

        def monitor(alpha: float, recorded: Sequence[RecordedAnalysis]) -> Monitoring:
            return monitor_looks(
                entry.design,
                looks,
                alpha=alpha,
                recorded=recorded,
                level=self.level,
                at=self.at,
                ends_at_total=not entry.follows,
                has_expected_cases=entry.has_expected_cases,
                harm=entry.harm,
                cases=entry.cases,
            )

        barred = entry.withdrawn
        if entry.standing and entry.standing.decision == "success":
            # A rejection that is on record stands, and rests on the analysis at which it was made.
            barred = range((entry.standing.look or 1) - 1)
        weights = self.graph.possible_weights[self.names.index(name)]
        alphas = floats([self.alpha_of(weight) for weight in weights.tolist()])
        earlier = self.before_amendment.tests.get(name) if self.before_amendment else None
        test = SequentialTest(monitor, entry.design.plan.alpha, alphas, entry.recorded, barred, earlier)
        if not entry.recorded:
            _ = test.run  # so that no refusal comes halfway through showing the result
        return test

    def rejections(self, by: float = np.inf, *, assume_future_success: bool = False) -> Rejections:
        """The graph's rejections on the rows up to the time `by`.

        With `assume_future_success`, every endpoint that has an analysis to come is taken to succeed there.
        """

        def first_crossing(node: int, _: Ints, weights: Floats, since: Floats) -> Floats:
            name, weight = self.names[node], float(weights[0])
            entry, test = self.entries[name], self.tests[name]
            time = np.inf
            if entry.standing:
                if entry.standing.claimed_on:
                    time = float(np.datetime64(entry.standing.claimed_on, "D").astype(np.int64))
            elif weight > 0:
                row = self._crossing_row(name, weight, float(since[0]))
                if row is not None and self.times(name)[row] <= by:
                    time = self.times(name)[row]
                elif (
                    assume_future_success
                    and not entry.closed
                    and (test is None or test.has_analysis_to_come(self.alpha_of(weight)))
                ):
                    time = _AFTER_LAST_ANALYSIS
            return floats([time])

        return Rejections(*(by_trial[0] for by_trial in self.graph.rejections(first_crossing)))

    def _crossing_row(self, name: str, weight: float, since: float) -> int | None:
        test = self.tests[name]
        return test.crossing(self.alpha_of(weight), int(self.times(name).searchsorted(since))) if test else None

    @cached_property
    def _rejections(self) -> Rejections:
        return self.rejections()

    @cached_property
    def _still_possible(self) -> Rejections:
        return self.rejections(assume_future_success=True)

    def _alpha_judged_at(self, node: int) -> float:
        """The alpha that an endpoint holds, or else its design's."""
        entry, weight = self.entries[self.names[node]], float(self._rejections.weights[node])
        if entry.standing and entry.standing.judged_at:
            return entry.standing.judged_at
        return self.alpha_of(weight) if weight else entry.design.plan.alpha

    @cached_property
    def _adjusted_p_values(self) -> Floats:
        tests = [(test, self._alpha_judged_at(node)) for node, test in enumerate(self.tests.values())]
        if self.graph.look_back:
            adjusted = self.graph.adjusted_p_values(
                floats([test.p_value(alpha) if test else 1 for test, alpha in tests])
            )
        else:
            p_values = [test.eligible_p_values(alpha) if test else np.zeros(0) for test, alpha in tests]
            times = [self.times(name)[: values.size] for name, values in zip(self.names, p_values, strict=True)]
            adjusted = self.graph.adjusted_p_values_in_time(times, p_values)
        # Rounding in the last place must not put a p-value on the wrong side of alpha.
        alpha, rejected = self.alpha_of(1), self._rejections.times < np.inf
        return np.where(rejected, np.minimum(adjusted, alpha), np.maximum(adjusted, np.nextafter(alpha, 1)))

    @cached_property
    def decisions(self) -> dict[str, EndpointDecision]:
        """By endpoint. One that the record has settled is read from it, and never worked out again."""
        return {
            name: self._as_on_record(name, entry.standing) if entry.standing else self._decide(name)
            for name, entry in self.entries.items()
        }

    @property
    def ended(self) -> bool:
        """Whether no endpoint that holds alpha has an analysis to come."""
        return all(endpoint.ended or endpoint.decision == "not tested" for endpoint in self.decisions.values())

    def _as_on_record(self, name: str, standing: RecordedDecision) -> EndpointDecision:
        test, run, estimate = self.tests[name], None, standing.estimate
        if test:
            # Without look-back, a crossing that led to nothing came before the endpoint had its alpha.
            has_crossed = standing.look is not None or standing.waiting
            first_eligible_row = 0 if self.graph.look_back or has_crossed else len(self.times(name))
            run = test.without_rejections_before(standing.judged_at or test.design_alpha, first_eligible_row)
        look, deciding_row = standing.look, standing.deciding_row
        if deciding_row is None:  # format 1 does not say
            look = run.deciding_look + 1 if run and standing.decision == "success" else None
            deciding_row = _deciding_row(run, look)
            estimate = as_plain(run.estimate_at(deciding_row)) if run else None
        return EndpointDecision(
            decision=standing.decision,
            alpha=standing.alpha,
            _adjusted_p_value=lambda: standing.adjusted_p_value,
            ended=standing.ended,
            waiting=standing.waiting,
            look=look,
            claimed_on=standing.claimed_on,
            deciding_row=deciding_row,
            estimate=estimate,
            monitoring=run,
            test=test,
        )

    def _decide(self, name: str) -> EndpointDecision:
        """An endpoint's decision is the first of these that applies.

        success     Its null hypothesis is rejected.
        harm        Its harm boundary is crossed.
        not tested  It holds no alpha, or the trial ended before it had an analysis.
        continue    It has no analysis left, but could still be rejected if other endpoints are.
        futility    It has no analysis left, and so ends without rejection.
        otherwise   That of its latest analysis: continue, or futility at a non-binding boundary.
        """
        node, entry, test = self.names.index(name), self.entries[name], self.tests[name]
        rejected_at, crossed_at, weight = (float(values[node]) for values in self._rejections)
        alpha, row = self._alpha_judged_at(node), None
        if crossed_at < np.inf:
            row = self._crossing_row(name, weight, -np.inf if self.graph.look_back else crossed_at)
        first_eligible_row = 0
        if not self.graph.look_back:
            first_eligible_row = len(self.times(name)) if row is None else row
        run = test.without_rejections_before(alpha, first_eligible_row) if test else None

        rejected, no_analyses_left = rejected_at < np.inf, entry.closed or (run is not None and run.ended)
        awaits_other_endpoints = no_analyses_left and not rejected and bool(self._still_possible.times[node] < np.inf)
        if rejected:
            decision = "success"
        elif run and run.decision == "harm":
            decision = "harm"
        elif not self._holds_alpha(node) or (entry.closed and not (run and run.schedule.tested[: run.tested].any())):
            decision = "not tested"
        elif awaits_other_endpoints:
            decision = "continue"
        elif no_analyses_left:
            decision = "futility"
        else:
            decision = run.decision if run else "continue"

        look = row + 1 if rejected and row is not None else None
        deciding_row, claimed_on = _deciding_row(run, look), None
        if rejected and self.dated:
            claimed_on = self.today or np.datetime64(int(rejected_at), "D").item()
        return EndpointDecision(
            decision=decision,
            alpha=alpha if weight else 0.0,
            _adjusted_p_value=lambda: float(self._adjusted_p_values[node]),
            ended=decision in ("success", "harm") or (decision == "futility" and no_analyses_left),
            waiting=awaits_other_endpoints,
            look=look,
            claimed_on=claimed_on,
            deciding_row=deciding_row,
            estimate=as_plain(run.estimate_at(deciding_row)) if run else None,
            monitoring=run,
            test=test,
        )

    def follow_up(self, name: str) -> dict[str, Any] | None:
        """An endpoint's primary analysis and cases at its latest row, if that came after its decision."""
        decision = self.decisions[name]
        run = decision.monitoring
        if run is None or not decision.ended or decision.deciding_row >= run.looks.cases.size - 1:
            return None
        cases = {"vaccine_cases": int(run.looks.vaccine[-1]), "control_cases": int(run.looks.control[-1])}
        return dict(as_plain(run.estimate_at(-1)) | cases)

    def _holds_alpha(self, node: int) -> bool:
        """Co-primaries are in play together."""
        nodes = self.graph.co_primary if node in self.graph.co_primary else (node,)
        return bool(self._rejections.weights[list(nodes)].any())
