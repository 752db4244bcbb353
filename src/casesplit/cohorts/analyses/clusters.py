"""A trial that randomised clusters: their sizes, the design effect, and the randomisation test."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from casesplit.cohorts.estimation import Estimation
from casesplit.core.arrays import Bools, Floats, floats
from casesplit.core.binomial import log_choose
from casesplit.core.result import Result
from casesplit.core.rounding import number, p_value, whole
from casesplit.core.split import ARMS
from casesplit.core.table import Column, Table
from casesplit.survival.clusters import MOST_CLUSTERS_DRAWN, Randomisation, randomised_units, reallocate_clusters
from casesplit.survival.intervals import Codes


def fisher_two_sided(affected: Sequence[int], sizes: Sequence[int]) -> float:
    """Fisher's exact test: the chance of a table no likelier than one with so many `affected` among these `sizes`."""
    total = sum(affected)
    vaccine_size, control_size = sizes
    counts = np.arange(max(0, total - control_size), min(total, vaccine_size) + 1)
    chances = special.softmax(log_choose(vaccine_size, counts) + log_choose(control_size, total - counts))
    observed = chances[counts == affected[0]]
    return min(1.0, float(chances[chances <= observed * (1 + 1e-7)].sum()))


@dataclass(frozen=True, eq=False, repr=False)
class Clusters(Result):
    """The clusters of a trial. One that was randomised again in a later season counts once for each.

    Attributes:
        estimation: The analysis of all the participants.
        vaccine: Whether each cluster is in the vaccine arm; `sizes` and `rates` go with it.
        arms: For each arm, its `clusters`, those `with_a_case`, and the `smallest`, `median` and `largest` size.
        randomisation: The randomisation test of no effect.
        fisher_p_value: Fisher's two-sided test on the clusters with a case.
        design_effect: The variance of the log rate ratio, over that for independent cases.
    """

    estimation: Estimation
    time_unit: str = ""

    @cached_property
    def _units(self) -> Codes:
        return randomised_units(self.estimation.intervals, self.estimation.choices.season)

    def _sums(self, values: Any = None) -> Floats:
        """Each cluster's total of a value that every interval has; by default, its number of intervals."""
        return floats(np.bincount(self._units, values)[np.bincount(self._units) > 0])

    @cached_property
    def vaccine(self) -> Bools:
        return self._sums(self.estimation.intervals.allocated_vaccine) > 0

    @cached_property
    def randomisation(self) -> Randomisation:
        return reallocate_clusters(self.estimation.intervals, self.estimation.choices.season)

    @cached_property
    def sizes(self) -> Floats:
        """Each cluster's participants."""
        person = self.estimation.intervals.person
        return self._sums(None if person is None else 1 / np.bincount(person)[person]).round()

    @property
    def rates(self) -> Floats:
        """Each cluster's cases for each unit of person-time."""
        cases, time = self._sums(self.estimation.intervals.case), self._sums(self.estimation.intervals.length)
        return floats(cases / np.where(time, time, np.nan))

    @cached_property
    def arms(self) -> dict[str, dict[str, Any]]:
        cases = self._sums(self.estimation.intervals.case)
        by_arm = {}
        for arm, in_arm in zip(ARMS, (self.vaccine, ~self.vaccine), strict=True):
            if in_arm.any():
                smallest, median, largest = np.quantile(self.sizes[in_arm], [0, 0.5, 1]).tolist()
                counts = {"clusters": int(in_arm.sum()), "with_a_case": int(np.count_nonzero(cases[in_arm]))}
                by_arm[arm] = {**counts, "smallest": smallest, "median": median, "largest": largest}
        return by_arm

    @property
    def fisher_p_value(self) -> float:
        if len(self.arms) < 2:
            return math.nan
        arms = self.arms.values()
        return fisher_two_sided([arm["with_a_case"] for arm in arms], [arm["clusters"] for arm in arms])

    @property
    def design_effect(self) -> float:
        return self.estimation.dependence.design_effect if self.estimation.strata else math.nan

    @property
    def title(self) -> str:
        return "Clusters"

    def summary(self) -> str:
        if math.isnan(self.design_effect):
            return f"There are {self.vaccine.size:,} clusters, but too few cases to estimate their design effect."
        return (
            f"There are {self.vaccine.size:,} clusters, and the design effect is {number(self.design_effect, 3)}. "
            "The randomisation test of no effect has a one-sided p-value of "
            f"{p_value(self.randomisation.p_value)}."
        )

    def rows(self) -> Table:
        headings = {"clusters": "Clusters", "with_a_case": "With cases"}
        columns = [Column("Arm", "arm"), *(Column(heading, key, whole) for key, heading in headings.items())]
        columns += [
            Column(key.capitalize(), key, number, span="Cluster size") for key in ("smallest", "median", "largest")
        ]
        data = {str(column.keys): [arm[str(column.keys)] for arm in self.arms.values()] for column in columns[1:]}
        data = {"arm": [arm.capitalize() for arm in self.arms], **data}
        return Table("Clusters in each arm", data, columns)

    def tables(self) -> Sequence[Table]:
        test, dependence = self.randomisation, self.estimation.dependence
        facts = [
            ("Observed design effect", number(self.design_effect, 3)),
            ("Variance inflation used in the confidence interval", number(dependence.inflation, 3)),
            ("Degrees of freedom", number(dependence.degrees_of_freedom, 3)),
            (f"Randomisation test of no effect ({test.method}), one-sided", p_value(test.p_value)),
            ("Randomisation test of no effect, two-sided", p_value(test.two_sided_p_value)),
            ("Fisher's test on clusters with a case, two-sided", p_value(self.fisher_p_value)),
        ]
        return [self.rows(), Table.of_facts("Allowing for clusters", facts).as_detail()]

    def notes(self) -> Sequence[str]:
        return [
            "The estimate compares vaccinated clusters with control clusters, so it includes any indirect (herd) "
            "protection within a cluster."
        ]

    def methods(self) -> Sequence[str]:
        return [
            "The randomisation test of no effect reallocated whole clusters, within strata where each cluster lies in "
            f"one ({self.randomisation.method}). Its statistic is the vaccine arm's cases less those expected from its "
            "person-time. The design effect is the variance of the log rate ratio between clusters over its variance "
            "for independent cases. Regression models have a sandwich variance over clusters."
        ]

    def charts(self) -> Sequence[str]:
        # The chart of a cluster of one would show that participant's row.
        drawn = (
            self.sizes.min() > 1 and self.sizes.size <= MOST_CLUSTERS_DRAWN and not self.estimation.choices.crossover
        )
        return ["clusters"] if drawn else []

    def fields(self) -> Mapping[str, Any]:
        dependence = self.estimation.dependence
        return {
            "column": self.estimation.choices.cluster,
            **{f"{arm}_{key}": value for arm, totals in self.arms.items() for key, value in totals.items()},
            "design_effect": self.design_effect,
            "inflation": dependence.inflation,
            "degrees_of_freedom": dependence.degrees_of_freedom,
            "randomisation": self.randomisation,
            "fisher_p_value": self.fisher_p_value,
        }
