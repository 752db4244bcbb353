"""Efficacy when the posterior probability that VE exceeds the null is above a threshold, as in Pfizer's trial."""

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field

from casesplit.core.arrays import Floats, Ints, floats
from casesplit.core.scales import share_from_ve
from casesplit.sequential.bounds import Bounds, estimate_ceiling
from casesplit.sequential.posterior_test import PosteriorTest
from casesplit.sequential.recursion import START, Paths, steps, success_chance
from casesplit.sequential.schedule import Hypothesis, Schedule, Solution
from casesplit.sequential.schema import Conflict, Probability
from casesplit.sequential.success_rule import EfficacyProposal, RuleInputs, SuccessRule

# No threshold that keeps alpha exceeds this many times the null's expected count, even after a few more cases.
_FAR_PAST_THE_NULL, _SPARE_CASES = 2, 5
_JUST_BELOW = 1e-12  # a threshold is strict, and a posterior probability has rounding error


class PosteriorSuccess(SuccessRule):
    """Posterior probability that VE exceeds the null."""

    bayesian = True
    too_lenient = Conflict(
        "interim", "interim and success.final are too lenient", "raise them, or leave them out to have them calibrated"
    )

    rule: Literal["posterior"]
    interim: Probability | None = Field(None, description="The threshold at interim analyses; by default calibrated.")
    final: Probability | None = Field(None, description="The threshold at the final analysis; by default calibrated.")

    @property
    def takes_alpha(self) -> bool:
        return self.final is None

    def propose(self, inputs: RuleInputs) -> EfficacyProposal:
        """The design's thresholds, calibrated afresh at another alpha, and raised where unplanned analyses need it."""
        hypothesis, schedule, design = inputs.hypothesis, inputs.schedule, inputs.schedule.design
        if design is None:
            return self._calibrated(inputs)
        thresholds = design.solution.thresholds
        if inputs.alpha != hypothesis.alpha:
            planned = design.schedule
            futility = design.solution.bounds.futility if inputs.binding else None
            with_futility = partial(planned.bounds, futility=futility)
            on_plan = replace(inputs, schedule=planned, ceiling=self.ceiling(planned), with_futility=with_futility)
            thresholds = self._calibrated(on_plan).thresholds
        assert thresholds is not None
        as_designed = self._at(thresholds, hypothesis, schedule, inputs.ceiling)
        bounds = as_designed.copy()
        if self.interim is None and not design.as_written:
            self._recalibrate(bounds, thresholds, inputs)
        return EfficacyProposal(bounds, thresholds=thresholds, stated=as_designed)

    def _at(self, thresholds: tuple[float, float], hypothesis: Hypothesis, schedule: Schedule, ceiling: Ints) -> Ints:
        """The efficacy boundaries that the interim and final `thresholds` give."""
        test = PosteriorTest(hypothesis.prior, hypothesis.null, schedule)
        interim, final = thresholds
        return test.bounds(np.where(schedule.final, final, interim), np.full_like(ceiling, -1), ceiling)

    def _calibrated(self, inputs: RuleInputs, start: Paths = START, since: int = 0) -> EfficacyProposal:
        """The boundaries in which any threshold that the plan leaves out is the most lenient that keeps alpha.

        `start` has the trials that are still running after `since` cases.
        """
        hypothesis, schedule = inputs.hypothesis, inputs.schedule
        test = PosteriorTest(hypothesis.prior, hypothesis.null, schedule)
        thresholds = np.where(schedule.final, self.final or np.nan, self.interim or np.nan)
        ceiling = _in_reach(hypothesis, schedule, inputs.ceiling)
        to_calibrate, none = np.isnan(thresholds) & self.tested(schedule), np.full_like(inputs.ceiling, -1)
        success = test.bounds(thresholds, none, np.where(np.isnan(thresholds), none, inputs.ceiling))
        calibrated = self.final or 1.0
        if to_calibrate.any():

            def keeps_alpha(tried: Ints) -> bool:
                return _alpha_to_come(inputs, tried, start, since) <= inputs.alpha

            success, calibrated = test.calibrate(success, ceiling, to_calibrate, keeps_alpha)
        return EfficacyProposal(success, thresholds=(self.interim or calibrated, self.final or calibrated))

    def _recalibrate(self, bounds: Ints, thresholds: tuple[float, float], inputs: RuleInputs) -> None:
        """Tighten `bounds` in place, from any analysis that, with those then still planned, would exceed alpha."""
        hypothesis, schedule, design = inputs.hypothesis, inputs.schedule, inputs.schedule.design
        assert design is not None
        futility, planned = inputs.with_futility(bounds).futility, design.schedule
        paths, alpha_left = START, design.alpha * inputs.alpha / hypothesis.alpha
        for look, step in enumerate(steps(schedule.cases[:-1], schedule.shares(hypothesis.null), schedule.count)):
            paths = paths.advanced(step)
            if look >= schedule.on_plan and inputs.ceiling[look] >= 0:
                later, cases = schedule.still_planned(look + 1), int(schedule.cases[look])
                rest = Schedule.of(
                    np.maximum([cases, *planned.cases[later]], cases), schedule.ratios[look], schedule.count
                )
                rest = replace(
                    rest,
                    tested=np.append(True, planned.tested[later]),
                    planned_looks=np.append(schedule.planned_looks[look], later),
                )
                stops = np.append(futility[look], design.solution.bounds.futility[later]) if inputs.binding else None
                with_futility = partial(rest.bounds, futility=stops)
                ahead = RuleInputs(hypothesis, rest, alpha_left, self.ceiling(rest), inputs.binding, with_futility)
                if (
                    _alpha_to_come(ahead, self._at(thresholds, hypothesis, rest, ahead.ceiling), paths, cases)
                    > alpha_left
                ):
                    stricter = self._calibrated(ahead, paths, cases).thresholds or thresholds
                    thresholds = max(thresholds[0], stricter[0]), max(thresholds[1], stricter[1])
                    bounds[look:] = self._at(thresholds, hypothesis, schedule, inputs.ceiling)[look:]
            alpha_left -= paths.at_most(bounds[look])
            paths = paths.between(bounds[look], futility[look])

    def least_alphas(self, inputs: RuleInputs, looks: Ints, vaccine: Ints) -> Floats | None:
        """The type I error of the threshold that each split just exceeds.

        It is the larger of that on the planned schedule and that on the schedule as it stood at the analysis.
        """
        hypothesis, schedule, design = inputs.hypothesis, inputs.schedule, inputs.schedule.design
        if design is None or not self.takes_alpha:
            return None
        planned, planned_futility = design.schedule, design.solution.bounds.futility
        futility = inputs.with_futility(np.full(len(schedule), -1)).futility
        thresholds = (
            PosteriorTest(hypothesis.prior, hypothesis.null, schedule).probability(looks, vaccine) - _JUST_BELOW
        )
        at_plan = self._at_each(thresholds, hypothesis, planned, self.ceiling(planned))
        at_observed = self._at_each(thresholds, hypothesis, schedule, inputs.ceiling)
        alphas, shares = [], schedule.shares(hypothesis.null)
        for look, count, as_planned, observed in zip(
            looks.tolist(), vaccine.tolist(), at_plan, at_observed, strict=True
        ):
            is_stated = self.interim is not None and not schedule.final[look]
            later = np.arange(0) if is_stated or schedule.final[look] else schedule.still_planned(look + 1)
            at_the_time = Bounds.of(
                np.maximum.accumulate(np.append(schedule.cases[: look + 1], planned.cases[later])),
                np.append(observed[: look + 1], as_planned[later]),
                np.append(futility[: look + 1], planned_futility[later]) if inputs.binding else None,
                schedule.count,
            )
            alpha = success_chance(
                at_the_time, np.append(shares[: look + 1], np.full(later.size, hypothesis.null_share))
            )
            planned_bounds = planned.bounds(as_planned, planned_futility if inputs.binding else None)
            designed = 0 if is_stated else success_chance(planned_bounds, hypothesis.null_share)
            alphas.append(max(alpha, designed) if count <= observed[look] else 1)
        return floats(alphas)

    def _at_each(self, thresholds: Floats, hypothesis: Hypothesis, schedule: Schedule, ceiling: Ints) -> Ints:
        """A row of boundaries for each value of the calibrated threshold."""
        looks = np.tile(np.arange(len(schedule)), thresholds.size)
        needed = np.where(schedule.final, thresholds[:, None], self.interim or thresholds[:, None]).ravel()
        test = PosteriorTest(hypothesis.prior, hypothesis.null, schedule.only(looks))
        bounds = test.bounds(needed, np.full_like(looks, -1), _in_reach(hypothesis, schedule, ceiling)[looks])
        return bounds.reshape(thresholds.size, -1)

    def final_bounds(self, hypothesis: Hypothesis, totals: Schedule, design: Solution, planned: Schedule) -> Ints:
        assert design.thresholds is not None
        ceiling = estimate_ceiling(totals.cases, totals.ratios, self.min_estimate, totals.count)
        _, final = design.thresholds
        return self._at((final, final), hypothesis, totals, ceiling)

    def describe(self, hypothesis: Hypothesis, solution: Solution) -> str:
        assert solution.thresholds is not None
        interim, final = (f"{value:.15g}" for value in solution.thresholds)
        same = len(solution.bounds) == 1 or interim == final
        levels = final if same else f"{interim} at an interim analysis or {final} at the final analysis"
        conclusion = "The null hypothesis is rejected" if hypothesis.effect.reversed else "Efficacy is declared"
        return (
            f"{conclusion} if the posterior probability that {hypothesis.effect.exceeding(hypothesis.null)} is "
            f"above {levels}, where the prior is {hypothesis.prior.describe()}"
        )


def _in_reach(hypothesis: Hypothesis, schedule: Schedule, ceiling: Ints) -> Ints:
    """`ceiling`, lowered to a count that a search can start from where analyses count control cases and so set none."""
    if schedule.count == "all":
        return ceiling
    usual = (schedule.cases + _SPARE_CASES) * schedule.ratios * (1 - hypothesis.null)
    return np.minimum(ceiling, (_FAR_PAST_THE_NULL * usual).astype(np.int64))


def _alpha_to_come(inputs: RuleInputs, success: Ints, start: Paths, since: int) -> float:
    """The type I error still to be spent under `success` by the trials of `start`, which have `since` cases."""
    bounds = inputs.with_futility(success)
    share = share_from_ve(inputs.hypothesis.null, inputs.schedule.ratios[0])
    return success_chance(replace(bounds, cases=bounds.cases - since), share, start)
