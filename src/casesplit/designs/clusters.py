"""The design of a cluster-randomised trial: the number of clusters, and the cases and nominal level of each analysis.

The formula of Hayes and Bennett (1999) gives a first number. It is optimistic with few clusters or few cases, so it is
raised until the clustered test of `inference.clustered` has the power in simulated trials.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from casesplit.core import binomial
from casesplit.core.arrays import Bools, Floats, Ints, floats
from casesplit.core.checks import true_ves
from casesplit.core.errors import InputError
from casesplit.core.prose import joined
from casesplit.core.rounding import error_rate, number, p_value, percent, risk, stated, versus, whole
from casesplit.core.table import Column, Table
from casesplit.designs import design_text
from casesplit.designs.case_count import looks_for, rises, solution_at
from casesplit.designs.characteristics import Characteristics
from casesplit.designs.design_priors import UnderPrior
from casesplit.designs.design_tables import abridged, boundary_heading, interval_level, z_of, z_value
from casesplit.designs.endpoint_design import Design
from casesplit.designs.solved import AtAlpha
from casesplit.inference.clustered import INDEPENDENT, EffectiveSplit, between_clusters
from casesplit.plan.clusters import MAX_CLUSTERS, PlannedClusters
from casesplit.plan.endpoint import EndpointPlan
from casesplit.sequential.bounds import MAX_CASES
from casesplit.sequential.levels import TEST_NAMES

MOST_TRIALS, FEWEST_TRIALS = 10_000, 1_000
_CELLS, _CELLS_AT_ONCE = 2_000_000, 250_000  # simulated clusters: a fraction of a second's work, and what fits a cache
_FEWEST_CLUSTERS = 4  # in an arm; with three, even the most extreme allocation has a chance of 5%


@np.errstate(divide="ignore", invalid="ignore")  # an arm may have no case, or no cluster yet
def clustered_tests(cases: Floats, sizes: Floats, vaccine: Bools, null: float) -> tuple[Floats, Floats]:
    """The one-sided p-value and the observed VE of each trial, from a row of its clusters' cases and sizes.

    A cluster that has yet to enter has a size of 0.
    """
    vaccine_cases, control_cases = cases[:, vaccine].sum(axis=1), cases[:, ~vaccine].sum(axis=1)
    vaccine_size, control_size = sizes[:, vaccine].sum(axis=1), sizes[:, ~vaccine].sum(axis=1)
    vaccine_rate, control_rate = vaccine_cases / vaccine_size, control_cases / control_size
    total, ratio = vaccine_cases + control_cases, vaccine_size / control_size
    means = sizes * np.where(vaccine, vaccine_rate[:, None], control_rate[:, None])
    contrast = vaccine - (vaccine_cases / total)[:, None]
    residuals, information = contrast * (cases - means), contrast**2 * means
    spread = between_clusters(residuals, information, means, means / total[:, None], floats(vaccine), one_sided=False)
    effective = EffectiveSplit(vaccine_cases, control_cases, ratio, spread)

    # With no vaccine case, the analysis is the randomisation test, carried to the null by the independent cases that
    # would give its p-value. That is taken to be the chance that every cluster with a case is a control.
    affected, entered = (cases > 0).sum(axis=1), sizes > 0
    log_p = binomial.log_choose(entered[:, ~vaccine].sum(axis=1), affected)
    log_p -= binomial.log_choose(entered.sum(axis=1), affected)
    independent_cases = np.minimum(-log_p / np.log1p(ratio), total)
    with_no_vaccine_case = EffectiveSplit(0, independent_cases, ratio, INDEPENDENT).p_value(null)
    p_values = np.select([control_cases == 0, vaccine_cases == 0], [1, with_no_vaccine_case], effective.p_value(null))
    return floats(p_values), floats(1 - vaccine_rate / control_rate)


@dataclass(frozen=True)
class ClusterSize:
    """A trial with `control` clusters in the control arm, and as many in the vaccine arm as the plan's ratio asks."""

    plan: EndpointPlan
    planned: PlannedClusters
    control: int

    @property
    def vaccine(self) -> int:
        return max(2, math.ceil(self.plan.ratio * self.control - 1e-9))

    @property
    def participants(self) -> int:
        return round(self.planned.size * (self.vaccine + self.control))

    @property
    def in_words(self) -> str:
        """The sample size, in total and in each arm."""
        vaccine = round(self.planned.size * self.vaccine)
        return design_text.sample_size_in_words(vaccine, self.participants - vaccine)

    @property
    def expected_cases(self) -> float:
        """By the end of follow-up, at the target VE."""
        return self.planned.control_cases * (self.control + self.vaccine * (1 - self.plan.target_ve))

    @property
    def design_effect(self) -> float:
        return _variance(self.plan, self.planned) / _variance(self.plan, self.planned, clustered=False)

    @property
    def by_formula(self) -> int:
        """The control clusters that normal theory asks of one analysis. One more stands for the use of Student's t."""
        effect = math.log1p(-self.plan.null_ve) - math.log1p(-self.plan.target_ve)
        z_sum = special.ndtri(self.plan.power) - special.ndtri(self.plan.alpha)
        return 1 + math.ceil(float(z_sum) ** 2 * _variance(self.plan, self.planned) / effect**2)

    @property
    def trials(self) -> int:
        """How many are simulated."""
        return int(np.clip(round(_CELLS / (self.vaccine + self.control), -3), FEWEST_TRIALS, MOST_TRIALS))

    def simulated(self, ve: float, looks: Ints) -> tuple[Floats, Floats, Floats]:
        """The p-value, observed VE and cases, by analysis and trial. They are NaN where an analysis is not reached.

        Sizes and rates are gamma, and each cluster's cases Poisson. The seed is fixed.
        """
        planned, plan, random = self.planned, self.plan, np.random.default_rng(1)
        vaccine = np.arange(self.vaccine + self.control) < self.vaccine
        results = np.full((3, len(looks), self.trials), np.nan)
        for batch in np.array_split(np.arange(self.trials), math.ceil(self.trials * vaccine.size / _CELLS_AT_ONCE)):
            shape = batch.size, vaccine.size
            sizes, rates = (
                random.gamma(1 / spread, spread, shape) if spread else np.ones(shape)
                for spread in (planned.size_cv**2, planned.variation)
            )
            sizes = np.maximum(planned.size * sizes, 1)
            cases = random.poisson(sizes * rates * planned.control_risk * np.where(vaccine, 1 - ve, 1))
            for look, (seen, entered) in enumerate(self._at_analyses(random, cases, looks)):
                tests = clustered_tests(floats(seen), sizes * entered, vaccine, plan.null_ve)
                reached = (cases.sum(axis=1) > looks[look]) | (look == len(looks) - 1)
                results[:, look, batch] = np.where(reached, [*tests, seen.sum(axis=1)], np.nan)
        p_values, observed_ves, case_counts = results
        return p_values, observed_ves, case_counts

    def _at_analyses(self, random: np.random.Generator, cases: Ints, looks: Ints) -> Iterator[tuple[Ints, Any]]:
        """At each analysis, each cluster's cases so far and whether it has entered the trial."""
        if self.plan.looks == 1 and self.plan.cases is None:
            yield cases, True  # the one analysis is at the end of follow-up
        elif self.planned.entry == "staggered":
            # The arms' clusters enter in turn, and each one's follow-up is short.
            order = np.argsort(np.concatenate([(np.arange(n) + 0.5) / n for n in (self.vaccine, self.control)]))
            cases_before = (np.cumsum(cases[:, order], axis=1) - cases[:, order])[:, np.argsort(order)]
            for total in looks:
                yield cases * (cases_before < total), cases_before < total
        else:
            seen, share_seen = np.zeros_like(cases), np.zeros((len(cases), 1))
            for total in looks:
                share = np.minimum(total / np.maximum(cases.sum(axis=1, keepdims=True), 1), 1)
                seen = seen + random.binomial(cases - seen, (share - share_seen) / np.maximum(1 - share_seen, 1e-300))
                share_seen = share
                yield seen, True


def _variance(plan: EndpointPlan, planned: PlannedClusters, *, clustered: bool = True) -> float:
    """The variance of the log rate ratio at the target VE, with one control cluster."""
    between = planned.variation * (1 + planned.size_cv**2) if clustered else 0
    cases = planned.control_cases
    return (1 / (cases * (1 - plan.target_ve)) + between) / plan.ratio + 1 / cases + between


@dataclass(frozen=True, eq=False, repr=False)
class ClusterDesign(Design):
    """A design whose analyses compare the clustered p-value with `nominal_alphas`. Its error rates are simulated.

    Attributes:
        clusters: The numbers of `vaccine` and `control` clusters, their `participants` and the `design_effect`.
    """

    clusters: ClusterSize = field(kw_only=True)

    @cached_property
    def _futility_levels(self) -> Floats:
        """About the p-value above which each interim analysis stops for futility: that of its boundary on the split.

        A real trial applies the rule itself to the clustered estimate, whose information is not known beforehand.
        """
        bounds = self.bounds
        last_to_continue = binomial.at_most(bounds.futility - 1, bounds.cases, self.plan.null_share)
        return np.where(bounds.futility > bounds.cases, np.inf, last_to_continue)

    def _stopping(self, ve: float, levels: Floats, *, obey_futility: bool = True) -> tuple[Floats, Floats, float]:
        """The chances of stopping for efficacy and for futility at each analysis, and the expected cases."""
        p_values, observed_ve, cases = self.clusters.simulated(ve, self.bounds.cases)
        efficacy = p_values < levels[:, None]
        if self.plan.success.min_estimate is not None:
            efficacy &= observed_ve >= self.plan.success.min_estimate
        stops = efficacy | ((p_values > self._futility_levels[:, None]) & obey_futility)
        stops[-1] = True
        stops_first = stops & (stops.cumsum(axis=0) == 1)
        futility = stops_first & ~efficacy
        return (stops_first & efficacy).mean(axis=1), futility.mean(axis=1), float(cases[stops_first].mean())

    def _success_chance(self, ve: float, levels: Floats, *, obey_futility: bool = True) -> float:
        efficacy, _, _ = self._stopping(ve, levels, obey_futility=obey_futility)
        return float(efficacy.sum())

    def at_ves(self, ve: Any) -> Characteristics:
        ves = true_ves(ve)
        by_ve = [self._stopping(true_ve, self.nominal_alphas) for true_ve in ves]
        efficacy, futility, cases = map(floats, zip(*by_ve, strict=True))
        return Characteristics(self.bounds, ves, efficacy, futility, np.zeros_like(efficacy), cases, self.plan.effect)

    def at_alpha(self, alpha: float) -> AtAlpha:
        bounds = self.bounds_at(alpha)
        levels = self.plan.success.nominal_alphas(self.hypothesis, self.schedule, alpha, bounds.success)
        spent = self._success_chance(self.plan.null_ve, levels, obey_futility=self.binding)
        return AtAlpha(alpha, bounds, spent, self._success_chance(self.plan.target_ve, levels))

    @cached_property
    def power(self) -> float:
        return self._success_chance(self.plan.target_ve, self.nominal_alphas)

    @cached_property
    def cumulative_alpha(self) -> Floats:
        efficacy, _, _ = self._stopping(self.plan.null_ve, self.nominal_alphas, obey_futility=self.binding)
        return efficacy.cumsum()

    @property
    def alpha(self) -> float:
        return float(self.cumulative_alpha[-1])

    @property
    def stated_alpha(self) -> float:
        return self.alpha

    @property
    def meets_alpha(self) -> bool:
        """Whether the simulated type I error is within the plan's, to two standard errors."""
        return self.alpha <= self.plan.alpha + 2 * self._standard_error(self.plan.alpha)

    @property
    def participants(self) -> int:
        return self.clusters.participants

    @cached_property
    def design_priors(self) -> list[UnderPrior]:
        """None, since they are worked out for independent cases."""
        return []

    def _standard_error(self, chance: float) -> float:
        return math.sqrt(chance * (1 - chance) / self.clusters.trials)

    @property
    def _has_or_needs(self) -> str:
        return "has" if self.clusters.planned.control_clusters else "needs"

    @property
    def _other_enrolment(self) -> str:
        """The sentence on a planned enrolment that is not the design's sample size; else empty."""
        planned = self.plan.participants
        if planned in (None, self.participants):
            return ""
        return f"The plan's enrolment is {whole(planned)} participants, and these figures are not for that number."

    def _summary(self) -> str:
        plan, size = self.plan, self.clusters
        sentences = [
            f"The cluster-randomised trial {self._has_or_needs} {size.vaccine:,} vaccine and {size.control:,} control "
            f"clusters, or about {size.in_words}, with a design effect of {number(size.design_effect, 3)}.",
            f"With {design_text.schedule(self)}, simulation gives it {design_text.error_rates(self)}.",
        ]
        if not self.meets_alpha:
            sentences.append(f"The type I error exceeds the plan's alpha of {plan.alpha:g}.")
        if not self.meets_power:
            sentences.append(f"The power is below the plan's {stated(plan.power)}.")
        return joined(*sentences, self._other_enrolment, design_text.early_futility_warning(self))

    def rules_text(self) -> str:
        plan, size, planned = self.plan, self.clusters, self.clusters.planned
        sentences = [
            f"The design {self._has_or_needs} {size.vaccine:,} vaccine and {size.control:,} control clusters, for a "
            f"sample size of about {size.in_words}. The mean cluster has {number(planned.size)} participants "
            f"(coefficient of variation {number(planned.size_cv, 3)}). A "
            f"control's risk is assumed to be {risk(planned.control_risk)}, with a coefficient of variation of "
            f"{number(math.sqrt(planned.variation), 3)} between clusters."
        ]
        if len(self.bounds) == 1:
            sentences.append(
                f"The null hypothesis is rejected if the {plan.effect.cautious_limit} limit of the "
                f"{stated(1 - 2 * self.nominal_alphas[0])} confidence interval that allows for the clusters is "
                f"{plan.effect.better} {plan.effect.stated(plan.null_ve)}."
            )
        else:
            efficacy = design_text.success_rule(self).replace(
                TEST_NAMES["exact"], "the exact test on effective case counts"
            )
            sentences.append(
                f"The plan specifies {design_text.schedule(self)}, or the final one at the end of follow-up if that is "
                f"sooner. Each tests the null hypothesis that {plan.effect.full_name} is "
                f"{plan.effect.no_better_than(plan.null_ve)}, allowing for the observed design effect."
            )
            sentences += [efficacy, design_text.futility_rule(self)]
        sentences.append("If an arm has no case, the cluster randomisation test is used.")
        sentences.append(
            f"In {size.trials:,} simulated trials, with gamma-distributed cluster sizes and rates and Poisson cases, "
            f"the power at {plan.effect.of(plan.target_ve)} was {percent(self.power)} and the one-sided type I error "
            f"{number(self.alpha, 3)}."
        )
        return joined(*sentences, self._other_enrolment, self.harm.describe() if self.harm else "")

    def boundaries(self, *, posterior: bool = False) -> Table:
        cases, futility = self.bounds.cases, self._futility_levels[:-1]
        futility_p = np.append(np.where(futility < np.inf, futility, np.nan), np.nan)
        data = {
            "look": np.arange(1, len(cases) + 1),
            "cases": cases,
            "information": cases / self.total,
            "nominal_alpha": self.nominal_alphas,
            "futility_p_value": futility_p,
            "success_z": z_of(self.nominal_alphas),
            "futility_z": z_of(futility_p),
            "cumulative_alpha": self.cumulative_alpha,
        }
        heading = boundary_heading([self])
        columns = [
            Column("Analysis", "look", whole),
            Column("Cases", "cases", whole),
            Column("Information fraction", "information", lambda fraction: percent(fraction, 0)),
            Column("Z", "success_z", z_value, span=heading),
            Column("Nominal p", "nominal_alpha", p_value, span=heading),
            Column("Confidence level", "nominal_alpha", interval_level, span=heading),
        ]
        footnote = (
            "The null is rejected if the one-sided p-value that allows for the clusters is below the nominal p. Z is "
            "the standard normal deviate for that p. The type I error is simulated."
        )
        if self.stops_for_futility:
            columns.append(Column("Z", "futility_z", z_value, span="Futility boundary"))
            columns.append(Column("p", "futility_p_value", p_value, span="Futility boundary"))
            footnote += " Futility is a p-value above about the one shown."
        columns.append(Column("Cumulative type I error", "cumulative_alpha", error_rate))
        return Table("Boundaries", data, columns, footnotes=[footnote])

    def _tables(self) -> Sequence[Table]:
        def simulated(chance: float) -> str:
            return f"{error_rate(chance)} (standard error {number(self._standard_error(chance), 1)})"

        size = self.clusters
        facts = [
            ("Clusters, vaccine v control", versus(size.vaccine, size.control)),
            ("Participants", whole(size.participants)),
            ("Expected cases at the target", whole(size.expected_cases)),
            ("Design effect", number(size.design_effect, 3)),
            ("Control clusters by formula alone", whole(size.by_formula)),
            (f"Power in {size.trials:,} simulated trials", simulated(self.power)),
            ("Type I error in as many", simulated(self.alpha)),
        ]
        overview = Table.of_facts("Clusters and simulated error rates", facts).as_detail()
        return [*abridged(self.rows()), overview, *self.characteristics_tables()]

    def _notes(self) -> Sequence[str]:
        unused = ["No assurance is given: it would not allow for the clusters."] if self.plan.design_priors else []
        return [*unused, design_text.early_stopping(self)]

    def _methods(self) -> Sequence[str]:
        return [self.protocol()]

    def _charts(self) -> Sequence[str]:
        return ["stopping"]

    def _fields(self) -> Mapping[str, Any]:
        size = self.clusters
        clusters = {
            "vaccine_clusters": size.vaccine,
            "control_clusters": size.control,
            "participants": size.participants,
            "expected_cases": size.expected_cases,
            "design_effect": size.design_effect,
            "by_formula": size.by_formula,
            "trials": size.trials,
            "power": self.power,
            "alpha": self.alpha,
            "power_se": self._standard_error(self.power),
            "alpha_se": self._standard_error(self.alpha),
        }
        # These are worked out for independent cases, and would overstate what the trial can show.
        unclustered = dict.fromkeys(["sizes", "margins", "robustness", "sawtooth"])
        return {**super()._fields(), **unclustered, "clusters": clusters}


def solve_clusters(plan: EndpointPlan, planned: PlannedClusters) -> ClusterDesign:
    """The design with the clusters or cases that the plan fixes, or else with the fewest clusters for its power."""
    control = planned.control_clusters
    if control is None and plan.total:
        cases_per_control_cluster = planned.control_cases * (1 + plan.ratio * (1 - plan.target_ve))
        control = max(math.ceil(plan.total / cases_per_control_cluster - 1e-9), 2)
    if control is not None:
        return _design_with(ClusterSize(plan, planned, control))
    z_alpha = -special.ndtri(plan.alpha)
    z_sum = z_alpha + special.ndtri(plan.power)
    control = max(ClusterSize(plan, planned, 1).by_formula, math.ceil(_FEWEST_CLUSTERS / min(1, plan.ratio)))
    while (design := _design_with(ClusterSize(plan, planned, control))).power < plan.power:
        # Half the step that normal theory asks for, since few clusters gain more from each than it expects.
        growth = (z_sum / max(z_alpha + special.ndtri(design.power), z_sum / 2)) ** 2
        control += max(1, round(control * (growth - 1) / 2), control // 200)
    return design


def _design_with(size: ClusterSize) -> ClusterDesign:
    """The boundaries at the cases that these clusters are expected to bring, unless the plan states its cases."""
    plan = size.plan
    if max(size.control, size.vaccine) > MAX_CLUSTERS:
        problem = f"clusters: an arm would need more than {MAX_CLUSTERS:,}, which is the limit"
        raise InputError(problem, "check size and control_risk, or choose a higher target_ve", "clusters")
    cases = looks_for(plan, plan.total or int(np.clip(round(size.expected_cases), 1, MAX_CASES)))
    if not rises(cases):
        problem = f"the clusters would put the analyses at {cases.tolist()} cases"
        raise InputError(problem, "each needs more cases than the one before, so take fewer", "looks")
    solution = solution_at(plan, cases)
    return ClusterDesign(plan, solution.bounds, solution.thresholds, clusters=size)
